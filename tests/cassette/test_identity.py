import os
from concurrent.futures import ThreadPoolExecutor

import harness
from harness import Agent
from harness.cassette.identity import identity, known_suffix
from harness.cassette.mask.masker import MASKED, Masker, is_masked
from harness.core.home import Home

EMAIL = r"\b\w+@[\w.]+"
ANN, BOB = "ann@example.invalid", "bob@example.invalid"


def test_masked_customers_stay_apart_and_each_stays_one(home):
    agent = Agent("test", mask=[EMAIL])
    ann, bob, ann_again = (
        agent.run("Go", tags={"customer": name, "plan": "pro"}).events[0].tags for name in (ANN, BOB, ANN)
    )

    assert ann == ann_again != bob
    assert (ann["plan"], ann["customer"]) == ("pro", MASKED + known_suffix(ANN, home))
    assert identity(ann["customer"], home) == identity(ANN, home) != identity(BOB, home)
    assert is_masked(ann["customer"]) and is_masked(MASKED) and not is_masked(ANN)


def test_a_functions_replacement_is_known_as_masked_and_later_masks_spare_the_digest(home):
    stored = Masker([lambda text: text.replace(ANN, "someone")]).label(ANN)

    assert is_masked(stored)
    assert Masker([r"[\da-f]{2}"]).label(stored) == stored
    assert identity(Masker(["some"]).label(stored), home) == identity(ANN, home)


def test_the_key_is_private_and_made_once_however_many_ask(home):
    assert known_suffix(ANN, home) is None and not home.traces.exists()
    with ThreadPoolExecutor(16) as pool:
        assert len(set(pool.map(lambda _: identity(ANN, home), range(16)))) == 1
    assert not (home.traces / "identity.key").stat().st_mode & 0o007


def test_homes_agree_only_if_they_are_given_one_key(home, tmp_path):
    assert identity(ANN, home) != identity(ANN, Home(tmp_path))
    os.environ["HARNESS_IDENTITY_KEY"] = "shared by the fleet"
    assert identity(ANN, home) == identity(ANN, Home(tmp_path))


def test_a_replay_makes_no_key(tmp_path):
    agent = Agent("test", mask=[EMAIL])
    kept = harness.keep(agent.run("Go", tags={"customer": ANN}), "one")
    os.environ["HARNESS_HOME"] = str(tmp_path)

    agent.replay(kept)

    assert not list(tmp_path.iterdir())
