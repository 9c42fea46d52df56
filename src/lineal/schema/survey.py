"""Learning from rows that need not be in one place.

A learner is a generator. It yields questions, which every part of the rows answers for itself, and is sent
the sums of those answers. Learners that run `together` share their passes. Rows in memory are one part.
"""

from collections.abc import Callable, Generator, Hashable, Sequence
from typing import Any, NamedTuple

from lineal.runtime.arrays import Array
from lineal.schema.frames import Frame


class Part:
    """Some training rows. What is worked out `once` serves later questions, and then the encoding."""

    def __init__(self, frame: Frame, weights: Array | None) -> None:
        self.frame, self.weights = frame, weights
        self._known: dict[Hashable, Any] = {}

    def once[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def answer(self, questions: Sequence["Question"]) -> list[Any]:
        names = (name for question in questions for name in question.columns)
        return self.frame.for_each(lambda question: question.task(self), questions, names)


class Question(NamedTuple):
    """`task` reads `columns`, and returns something that `+` merges with the answer of another part."""

    columns: Sequence[Any]
    task: Callable[[Part], Any]


type Learner[Result] = Generator[list[Question], list[Any], Result]
type Answer = Callable[[list[Question]], list[Any]]


def ask[Result](columns: Sequence[Any], task: Callable[[Part], Result]) -> Learner[Result]:
    (answer,) = yield [Question(columns, task)]
    return answer


def together[Result](learners: Sequence[Learner[Result]]) -> Learner[list[Result]]:
    results: list[Any] = [None] * len(learners)
    replies: dict[int, Any] = dict.fromkeys(range(len(learners)))
    while True:
        asked = {}
        for index, reply in replies.items():
            try:
                asked[index] = learners[index].send(reply)
            except StopIteration as finished:
                results[index] = finished.value
        if not asked:
            return results
        answers = iter((yield [question for questions in asked.values() for question in questions]))
        replies = {index: [next(answers) for _ in questions] for index, questions in asked.items()}


def learn[Result](learner: Learner[Result], answer: Answer) -> Result:
    """Each call of `answer` is one pass over the rows."""
    reply: Any = None
    while True:
        try:
            questions = learner.send(reply)
        except StopIteration as finished:
            return finished.value
        reply = answer(questions)
