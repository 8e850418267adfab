"""Routes are only worked out here. No request is sent."""

import pytest

from harness.core.errors import SetupError
from harness.traffic.proxy.server import Proxy
from harness.traffic.proxy.upstreams import URL_VARIABLES, Upstream, Upstreams, pointing_at

MODEL = "/publishers/google/models/m:generateContent"


@pytest.fixture
def route(monkeypatch):
    for name in URL_VARIABLES:
        monkeypatch.delenv(name)
    upstreams = Upstreams.from_environment()
    return lambda variable, path: upstreams.route(pointing_at("").get(variable, "") + path)[1]


@pytest.mark.parametrize(
    ("variable", "path", "base"),
    [
        ("ANTHROPIC_BASE_URL", "/v1/messages", "https://api.anthropic.com"),
        ("OPENAI_BASE_URL", "/responses", "https://api.openai.com/v1"),
        ("DEEPSEEK_BASE_URL", "/chat/completions", "https://api.deepseek.com"),
        ("GOOGLE_GEMINI_BASE_URL", "/v1/models/m:generateContent", "https://generativelanguage.googleapis.com"),
        ("GOOGLE_VERTEX_BASE_URL", f"/v1beta1{MODEL}", "https://aiplatform.googleapis.com"),
        ("GOOGLE_VERTEX_BASE_URL", f"/v1/projects/p/locations/global{MODEL}", "https://aiplatform.googleapis.com"),
        ("GOOGLE_VERTEX_BASE_URL", f"/v1/projects/p/locations/eu{MODEL}", "https://aiplatform.eu.rep.googleapis.com"),
        ("GOOGLE_VERTEX_BASE_URL", "/v1/locations/us-east5/x", "https://us-east5-aiplatform.googleapis.com"),
        ("GOOGLE_VERTEX_BASE_URL", "/v1/locations/a.test#/x", "https://aiplatform.googleapis.com"),
        (None, "/v1/responses/resp_1", "https://api.openai.com"),
        (None, "/v1/chat/completions", "https://api.openai.com"),
        (None, "/v1/models/m:countTokens", "https://generativelanguage.googleapis.com"),
        (None, "/upload/v1beta/files?upload_id=1", "https://generativelanguage.googleapis.com"),
    ],
)
def test_a_request_goes_where_its_sdk_would_have_sent_it(route, variable, path, base):
    assert route(variable, path) == base + path


def test_googles_sdk_keeps_a_vertex_project_from_the_environment(recording, upstream, monkeypatch):
    from google import genai
    from google.oauth2.credentials import Credentials

    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "europe-west4")
    monkeypatch.delenv("GOOGLE_API_KEY")

    def ask():
        with genai.Client(vertexai=True, credentials=Credentials("a-made-up-token")) as client:
            client.models.generate_content(model="m", contents="Weather in Oslo?")

    with recording() as url:
        monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", pointing_at(url)["GOOGLE_VERTEX_BASE_URL"])
        monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
        ask()
    assert [request.path for request, _ in upstream.seen] == [f"/v1beta1/projects/p/locations/europe-west4{MODEL}"]


def test_a_vertex_call_without_a_project_is_told_what_to_set(route):
    with pytest.raises(SetupError, match="Set GOOGLE_CLOUD_PROJECT"):
        route("GOOGLE_VERTEX_BASE_URL", "")


@pytest.mark.parametrize("variable", ["GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"])
def test_vertex_is_left_alone_where_its_project_may_come_from_default_credentials(
    variable, route, monkeypatch, tmp_path
):
    (tmp_path / "application_default_credentials.json").write_text("{}")
    monkeypatch.setenv(variable, str(tmp_path))
    proxy = Proxy(upstreams=Upstreams.from_environment())
    assert "GOOGLE_VERTEX_BASE_URL" not in proxy.variables("http://127.0.0.1:1")
    assert "went unread" in proxy.unrecorded_requests.lines()[0]
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    assert "GOOGLE_VERTEX_BASE_URL" in proxy.variables("http://127.0.0.1:1")


@pytest.mark.parametrize("url", ["api.anthropic.com", "ftp://host", "http://", "http://h:x", "http://h/?key=1"])
def test_an_upstream_must_be_a_plain_http_url(url):
    with pytest.raises(SetupError, match="--upstream"):
        Upstream.at(url, "--upstream")
