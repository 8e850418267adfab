import runpy
import subprocess
import sys

import pytest

from harness import SetupError
from harness.evals import Case, read_cases
from harness.evals.cases import content_hashes

CLEAN = [
    Case("late", "Refund, please.\nNow.", expected="007"),
    Case("2", "退款", expected="no", metadata={"Notes": "x"}),
]


@pytest.fixture
def read(tmp_path):
    def from_text(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_cases(tmp_path / name)

    return from_text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'name,prompt,expected,Notes\nlate,"Refund, please.\nNow.",007,\n2,退款,no,x\n'),
        (
            "a.CSV",
            "\ufeffsep=;\r\nRefunds;;\r\n\r\nID; Question ;Expected answer;Notes;\r\n"
            'late;"Refund, please.\r\nNow.";007\r\n;;;\r\n2;退款;no ;x;',
        ),
        ("a.tsv", 'input\tcase\texpected_output\tNotes\n"Refund, please.\nNow."\tlate\t007\n退款\t2\tno\tx'),
        (
            "a.jsonl",
            '\ufeff{"name": "late", "prompt": "Refund, please.\\nNow.", "expected": "007"}\r\n\r\n'
            '{"id": 2, "prompt": "退款",\n "expected": "no", "Notes": "x"}',
        ),
        (
            "a.json",
            '[{"name": "late", "input": "Refund, please.\\nNow.", "expected": "007", "tags": null},'
            '{"name": "2", "prompt": "退款", "expected": "no", "metadata": {"Notes": "x"}}]',
        ),
    ],
)
def test_files_as_people_save_them(read, name, text):
    assert read(name, text) == CLEAN


def test_turns_tags_and_default_names(read):
    assert read("a.csv", "Turn 2,Turn 1,tag:kind\nBye.,Hi.,chat\n,Hi.,\n") == [
        Case("Hi.", turns=["Hi.", "Bye."], tags={"kind": "chat"}),
        Case("Hi. #2", turns=["Hi."]),
    ]


def test_tags_may_be_words(read):
    tagged = [Case("Hi.", "Hi.", tags={"billing": "true", "tier": "gold"})]
    assert read("a.csv", 'prompt,tags\nHi.,"billing, tier=gold"') == tagged
    assert read("a.jsonl", '{"prompt": "Hi.", "tags": ["billing", "tier=gold"]}') == tagged


@pytest.mark.parametrize(
    ("name", "text", "told"),
    [
        ("a.csv", "prompt,expected\nHi,1\nHello, there,2\n", "line 3 has more cells"),
        ("a.csv", 'prompt\nHi\n"Open\nquote\n', "line 3 is not CSV"),
        ("a.csv", "prompt,expected\nHi,1\n,2\n", "line 3: The case has no prompt"),
        ("a.csv", "name,prompt\na,Hi\na,Ho\n", "line 3: The name 'a' is also at line 2"),
        ("a.csv", "prompt,expected,Expected\nHi,1,2\n", "two columns called 'expected'"),
        ("a.csv", "Hi,1\n", "no header"),
        ("a.csv", "prompt\n", "holds no case"),
        ("a.csv", "prompt;expected\nHi;1,776\n", "1,776 could be thousands or a fraction. Write 1776 or 1,7760"),
        ("a.csv", "prompt,__expected\nHi,contains: Ho\n", "'__expected' is another tool's field"),
        ("a.jsonl", '{"input": "Which?", "choices": ["x", "y"], "target": "A"}', "Write the choices into the prompt"),
        ("a.jsonl", '{"inputs": {"context": "x", "question": "y"}}', "an object with context, question"),
        ("a.jsonl", '{"input": [{"role": "system", "content": "x"}, {"role": "user", "content": "y"}]}', "system="),
        pytest.param("a.csv", "prompt\n" + "a\n" * 200_001, "limit of 200,000 rows", id="many rows"),
        pytest.param("a.csv", "prompt\n" + "\n" * 200_001, "limit of 200,000 rows", id="many blank rows"),
        ("a.jsonl", '{"prompt": "Hi"}\n{"prompt": "Ho', "line 2, column 12 is not JSON"),
        ("a.jsonl", '{"prompt": "Hi"}\n\n"Ho"', "line 3 must hold an object"),
        ("a.jsonl", "[" * 5000, "Cannot read cases"),
        ("a.xlsx", "", "must end in one of"),
    ],
)
def test_a_bad_file_gets_a_message_with_its_line(read, name, text, told):
    with pytest.raises(SetupError, match=told):
        read(name, text)


USERS = """
import functools, json, threading
from harness import Agent
from harness.evals.hashing import stable_hash

def persona(held):
    lock = threading.Lock()
    def user(trial):
        return lock and user and json and held  # a comment
    return user

class Player:
    def __init__(self, tone):
        self.tone = tone
    def __call__(self, trial):
        return self.tone

users = [lambda trial: 1, lambda trial: 2, lambda trial: lambda: 1, (lambda trial: lambda: 2)(0), json.loads]
for tone in ("easy", "hard"):
    users += [persona(tone), persona({1: {tone, "x", "y"}, 2: object()}), persona(Agent("test", system=tone))]
    users += [functools.partial(persona, tone), Player(tone), Player(tone).__call__, lambda trial, tone=tone: tone]
hashes = [stable_hash(user) for user in users]
print(*hashes)
"""


def test_a_function_is_hashed_by_its_text_and_arguments_and_not_its_place_or_process(tmp_path):
    (tmp_path / "one.py").write_text(USERS)
    (tmp_path / "moved.py").write_text("\n" + USERS.replace(", lambda", ",\n lambda"))
    (tmp_path / "edited.py").write_text(USERS.replace("return self.tone", "return self.tone * 2"))
    hashes, edited = (runpy.run_path(str(tmp_path / name))["hashes"] for name in ("one.py", "edited.py"))
    assert subprocess.check_output([sys.executable, tmp_path / "moved.py"], text=True).split() == hashes
    assert len(set(hashes)) == len(hashes) - 2  # a Player is the same as its __call__
    assert sum(before != after for before, after in zip(hashes, edited, strict=True)) == 4


def test_a_decorators_argument_is_part_of_a_functions_text():
    def tone(name):
        return lambda function: function

    @tone("easy")
    def user(trial): ...

    easy = content_hashes([Case("chat", user=user)])

    @tone("hard")
    def user(trial): ...

    assert content_hashes([Case("chat", user=user)]) != easy


def test_a_hash_follows_the_content_and_not_the_name():
    assert content_hashes([Case("old", "Hi.")])["old"] == content_hashes([Case("new", "Hi.")])["new"]
    assert len({*content_hashes([Case("a", "Hi."), Case("b", "Hi."), Case("c", "Hi.", expected=0)]).values()}) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_a_file_is_read_in_the_encoding_that_it_was_saved_in(read, encoding):
    [case] = read("a.csv", "prompt,expected\r\nWhere?,Zürich\r\n".encode(encoding))
    assert case.expected == "Zürich"


@pytest.mark.parametrize(
    ("name", "text", "prompt", "expected"),
    [
        pytest.param("a.csv", f"prompt,expected\n{'x' * 140_000},1\n", "x" * 140_000, "1", id="a long cell"),
        ("a.tsv", 'prompt\texpected\n"Hi" means what?\tHello\n', '"Hi" means what?', "Hello"),
        ("a.tsv", 'prompt\texpected\n"Two\nlines"\t1\n', "Two\nlines", "1"),
        ("a.csv", "Question, answer and topic\nquestion,answer,topic\nHi,Ho,x\n", "Hi", "Ho"),
        ("a.jsonl", '{"input": [{"role": "user", "content": "Hi"}], "ideal": "Ho"}', "Hi", "Ho"),
        ("a.jsonl", '{"input": "Hi", "target": "Ho"}', "Hi", "Ho"),
        ("a.jsonl", '{"inputs": {"question": "Hi"}, "outputs": {"answer": "Ho"}}', "Hi", "Ho"),
        ("a.json", '{"cases": [{"name": "a", "inputs": "Hi", "expected_output": "Ho", "evaluators": []}]}', "Hi", "Ho"),
    ],
)
def test_files_as_people_and_other_tools_write_them(read, name, text, prompt, expected):
    assert [(case.prompt, case.expected) for case in read(name, text)] == [(prompt, expected)]
