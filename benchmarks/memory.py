"""How long a recall takes among 100,000 notes, against embedding its query alone.

The query and one note go through the real model. The others have random vectors, which a search reads all the same.
"""

import argparse
import statistics
import tempfile
import timeit
from pathlib import Path

import numpy

from harness.toolbox import Memory
from harness.toolbox.memory.embedding import embed_with_onnx

NOTE, QUERY = "Peanuts make my throat swell", "food allergies"


def embed(texts: list[str]) -> list[numpy.ndarray]:
    """A filler's vector is seeded by its number, since a store checks that its embedder stays the same."""
    return [
        numpy.random.default_rng(int(text)).normal(size=384) if text.isdigit() else embed_with_onnx(None, [text])[0]
        for text in texts
    ]


def milliseconds(work) -> float:
    return statistics.median(timeit.repeat(work, number=1, repeat=21)) * 1e3


def measure(notes: int, people: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        memory = Memory(folder, per="user", embed=embed)
        for person in range(people):
            memory.add([str(number) for number in range(person, notes, people)], person)
        memory.add(NOTE, 0)
        assert memory.search(QUERY, 0)[0].text == NOTE
        recall, alone = milliseconds(lambda: memory.search(QUERY, 0)), milliseconds(lambda: embed([QUERY]))
        size = sum(path.stat().st_size for path in Path(folder).iterdir()) / 1e6
    print(f"{notes:,} notes\t{people:,} people\trecall {recall:.1f} ms\t{recall / alone:.1f}x embedding\t{size:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, default=100_000)
    notes = parser.parse_args().notes
    for size, people in ((100, 1), (notes, max(notes // 100, 1)), (notes, 1)):
        measure(size, people)


if __name__ == "__main__":
    main()
