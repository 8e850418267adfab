"""The program's side of the tools endpoint: ask before a call whether to run it, and report how it ended."""

from __future__ import annotations

import inspect
import json
import os
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial, wraps
from typing import Any, TypeVar, cast, get_type_hints, overload
from urllib.parse import urlsplit

from .values import Codec, described

URL_VARIABLE = "HARNESS_TOOLS_URL"

F = TypeVar("F", bound=Callable[..., Any])

confirmed: list[str] = []  # the frameworks that are wrapped in this process

# A program that imports harness has this module twice, and both must know which call is running.
_current: ContextVar[Call | None] = vars(sys).setdefault("_harness_call", ContextVar("harness_call", default=None))


@overload
def recorded(function: F, *, name: str | None = None, types: Iterable[type] = ()) -> F: ...
@overload
def recorded(*, name: str | None = None, types: Iterable[type] = ()) -> Callable[[F], F]: ...
def recorded(function: Any = None, *, name: str | None = None, types: Iterable[type] = ()) -> Any:
    """Record a function's calls behind the proxy. A replay then gives the recorded outcome, and skips the body.

    `name` is the tool's name, where the model knows it by another. `types` are your own classes that it raises or
    returns, beyond those in its return annotation.
    """
    if function is None:
        return partial(recorded, name=name, types=types)
    if not (name := name or getattr(function, "__name__", None)):
        raise TypeError(f"{function!r} has no name. Give one: harness.recorded(function, name=...).")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{name} is a generator, which runs only after its call has ended. Have it return a list.")
    codec = cache(lambda: Codec([*types, return_annotation(function)]))
    tell("ready", wrapper=name)

    def call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        return Call(name, name, _arguments(function, args, kwargs), codec())

    @wraps(function)
    def sync_wrapper(*args: Any, **kwargs: Any) -> Any:
        body = partial(function, *args, **kwargs)
        return call(args, kwargs).run(body) if URL_VARIABLE in os.environ else body()

    @wraps(function)
    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        body = partial(function, *args, **kwargs)
        return await (call(args, kwargs).arun(body) if URL_VARIABLE in os.environ else body())

    return async_wrapper if inspect.iscoroutinefunction(function) else sync_wrapper


@dataclass
class Call:
    wrapper: str
    name: str
    input: Any
    codec: Codec
    call_id: str | None = None  # the model's, where the framework tells it
    as_the_model_gets_it: Callable[[Any], Any] | None = None  # stands in for a result of an unknown type
    _handled: dict[str, Any] = field(default_factory=dict)

    def run(self, body: Callable[[], Any]) -> Any:
        if not (answer := self._start())["run"]:
            return self._recorded_outcome(answer)
        with self._running(answer.get("id")) as results:
            results.append(body())
        return results[0]

    async def arun(self, body: Callable[[], Awaitable[Any]]) -> Any:
        if not (answer := self._start())["run"]:
            return self._recorded_outcome(answer)
        with self._running(answer.get("id")) as results:
            results.append(await body())
        return results[0]

    def _start(self) -> dict[str, Any]:
        outer = _current.get()
        if outer and outer.name == self.name and not self.call_id:
            return {"run": True}  # one call through two wrappers, or a function that calls itself
        fields = {"name": self.name, "input": described(self.input), "call_id": self.call_id}
        return _post("start", {**fields, "wrapper": self.wrapper, "inside": outer.name if outer else ""})

    def _recorded_outcome(self, answer: dict[str, Any]) -> Any:
        try:
            outcome = self.codec.decode(answer["output"] if "output" in answer else answer["error"]["data"])
        except Exception as error:
            raise RuntimeError(f"harness cannot rebuild what {self.name} gave when it was recorded: {error}") from None
        if "output" in answer:
            return outcome
        raise outcome

    @contextmanager
    def _running(self, id: str | None) -> Iterator[list[Any]]:
        results: list[Any] = []
        if id is None:
            yield results
            return
        token = _current.set(self)
        try:
            yield results
        except BaseException as error:
            try:
                report: dict[str, Any] = {"error": {**_error_fields(error), "data": self.codec.encode(error)}}
            except Exception as why:
                report = {"error": _error_fields(error), "unplayable": str(why)}
            tell("finish", id=id, **report)
            raise
        else:
            tell("finish", id=id, **self._handled, **self._output_fields(results[0]))
        finally:
            _current.reset(token)

    def _output_fields(self, result: Any) -> dict[str, Any]:
        try:
            return {"output": self.codec.encode(result)}
        except Exception as why:
            with suppress(Exception):
                if self.as_the_model_gets_it:
                    return {"output": self.codec.encode(self.as_the_model_gets_it(result))}
            return {"output": described(result), "unplayable": str(why)}


def note_handled(error: BaseException) -> None:
    """Keep the traceback of an error that the framework turns into the running call's result."""
    if call := _current.get():
        call._handled["error"] = _error_fields(error)


def tell(action: str, **fields: Any) -> None:
    """A report that is lost makes a replay refuse the call, so it need not break the program."""
    if URL_VARIABLE in os.environ:
        with suppress(RuntimeError):
            _post(action, fields)


def return_annotation(function: Any) -> Any:
    with suppress(Exception):  # an annotation may name what only a type checker imports
        return get_type_hints(function).get("return")
    return getattr(function, "__annotations__", {}).get("return")


def _post(action: str, fields: dict[str, Any]) -> dict[str, Any]:
    """It blocks an event loop too, for about a millisecond, which keeps concurrent calls in the order they began."""
    from http.client import HTTPConnection, HTTPException  # slow to import, and most processes never need it

    url = urlsplit(os.environ[URL_VARIABLE])
    try:
        with closing(HTTPConnection(url.netloc)) as connection:
            connection.request("POST", f"{url.path}/{action}", json.dumps(fields), {"content-type": "application/json"})
            response = connection.getresponse()
            answer = json.load(response)
    except (OSError, ValueError, HTTPException) as error:
        raise RuntimeError(f"The proxy in {URL_VARIABLE} did not say whether the call may run: {error}") from None
    if response.status != 200:
        raise RuntimeError(answer["error"]["message"])
    return cast("dict[str, Any]", answer)


def _error_fields(error: BaseException) -> dict[str, Any]:
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    return {"type": type(error).__name__, "message": str(error), "traceback": text}


def _arguments(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """By name, as a model gives them. `self` is left out, since a replay does not change it as the bodies did."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-in functions have none
        return {"args": args, **kwargs} if args else kwargs
    named: dict[str, Any] = {}
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            named.update(value)
        elif name not in ("self", "cls"):
            named[name] = value
    return named
