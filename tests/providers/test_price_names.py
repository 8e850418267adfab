import pytest

from harness import SetupError
from harness.providers.prices import Prices


def priced(home, name):
    home.root.mkdir(exist_ok=True)
    home.prices.write_text(f'["{name}"]\ninput = 123\noutput = 1\n')
    return Prices.load(home)


@pytest.mark.parametrize(
    ("name", "provider"), [("gemini:m", "google"), ("google:m", "google"), ("openai-responses:m", "openai")]
)
def test_a_model_is_priced_under_the_name_that_an_agent_takes(home, name, provider):
    assert priced(home, name).find(provider, "m", when=0).input == 123


@pytest.mark.parametrize("name", ["OpenAI:gpt-5", "openai:", "gpt-*", "openai: gpt-5"])
def test_a_name_that_can_match_nothing_is_refused(home, name):
    with pytest.raises(SetupError, match="matches no model"):
        priced(home, name)
