"""An audit's opening: can these neighbours be trusted, as a fact about what, and what next?

It is worked out from the findings alone, so a saved audit gets it too.
"""

from enum import Enum

from gaugelib.auditing.findings import QUOTED_KAPPA, Change, Findings
from gaugelib.auditing.layout import visible
from gaugelib.geometry.families import Found, doubt_about

QUESTION = "Can these neighbours be trusted?"
#: With a mean 1 - cos^2 below this, the vectors lie on one line but for rounding.
ONE_LINE = 1e-12
#: Neighbours count as holding if fewer than this many in a hundred change. It is a convention.
HOLDING_PERCENT = 5
#: What an audit of `paper.digits().hidden` finds at the quoted strength.
DIGITS_REPLACED, DIGITS_FLIPPED = 0.18, 0.29


class Verdict(Enum):
    """Each answer, in words."""

    ONE_LINE = (
        "There are none to test. These vectors are all duplicates or multiples of one vector, to"
        " within rounding. Check how they were made and saved."
    )
    NOT_TESTED = "Not tested. The family given has no matrix that moves the vectors."
    DUPLICATES = "Not as they stand. Most nearest neighbours cannot change, as among duplicates."
    SHIFTS = "Not settled. The family has shifts, which can change them and were not drawn."
    NONE_FOUND = "Not settled. No gauge that was found changes a cosine, but there may be others."
    NO_STRETCH = "Yes, if the model has no gauges outside the family given, which has no stretch."
    NO = "Not as a fact about the model. They are a fact about these coordinates."
    NEAREST = "Only the nearest one. The rest of each list is a fact about these coordinates."
    SETS = "As sets, under random gauges. Which one is nearest is a fact about these coordinates."
    RANDOM = "Under random gauges, but an aimed stretch can change the nearest one."
    YES = (
        f"Yes, up to a stretch of {QUOTED_KAPPA}. The lists hold under random gauges, and the"
        " nearest one under aimed gauges too."
    )


#: The answers that find fault with the neighbours, and so need the model to have the gauges.
AGAINST = (Verdict.NO, Verdict.NEAREST, Verdict.SETS, Verdict.RANDOM)


def on_one_line(found: Findings) -> bool:
    """Say whether the vectors have no geometry to audit."""
    return found.cloud.mean_sine_squared < ONE_LINE


def decide(found: Findings) -> Verdict:
    """Choose the answer, from the lists of k neighbours and from the nearest one."""
    if on_one_line(found):
        return Verdict.ONE_LINE
    if (
        found.family and found.family.kinds == {"identity"} and not found.family.swaps
    ):  # only a saved audit can have it
        return Verdict.NOT_TESTED
    if not found.stretches:
        if _has_shifts(found):
            return Verdict.SHIFTS
        return Verdict.NONE_FOUND if isinstance(found.family, Found) else Verdict.NO_STRETCH
    if found.fragility.percentiles[50] is None:
        return Verdict.DUPLICATES

    limit, weakest = HOLDING_PERCENT / 100, found.fragility.percentiles[HOLDING_PERCENT]
    nearest_holds = found.quoted.top1_flip_rate.mean < limit
    holds_when_aimed = nearest_holds and (weakest is None or weakest > QUOTED_KAPPA)
    lists_hold = found.quoted.replaced.mean < limit * _room_to_change(found)
    if found.input.k == 1:
        lists_hold = nearest_holds
    if not lists_hold:
        return Verdict.NEAREST if holds_when_aimed and not _has_shifts(found) else Verdict.NO
    if _has_shifts(found):
        return Verdict.SHIFTS
    if not nearest_holds:
        return Verdict.SETS
    return Verdict.YES if holds_when_aimed else Verdict.RANDOM


def answer(found: Findings) -> str:
    """Return the question, and its answer with the conditions that it rests on."""
    verdict = decide(found)
    text = f"{QUESTION} {verdict.value}"
    if found.family is None and verdict in AGAINST:
        if found.cloud.equal_lengths:
            return (
                f"{QUESTION} It depends on the model. If it was trained on these cosines, as the"
                " vectors' equal lengths hint, then yes. If a linear layer reads them, then"
                f" {verdict.value[0].lower()}{verdict.value[1:]}"
            )
        return f"{text} That assumes that a linear layer reads them, and not a cosine loss."
    if not found.general and verdict in (Verdict.SETS, Verdict.RANDOM, Verdict.YES):
        return f"{text} Only this family was drawn from, and the model may have other gauges."
    return text


def reasons(found: Findings) -> list[tuple[str, str]]:
    """Return the labelled paragraphs that follow the answer."""
    if on_one_line(found):
        return []
    notes = [("Evidence.", _evidence(found))]
    if found.stretches:
        notes.append(("Yardstick.", _yardstick(found)))
    return [*notes, ("A fact about what?", _scope(found)), ("Next step.", _next_step(found))]


def _has_shifts(found: Findings) -> bool:
    return found.family is not None and found.family.shifts


def _room_to_change(found: Findings) -> float:
    """Return the share of k neighbours that a list drawn by chance would replace."""
    return 1 - found.input.k / (found.input.rows - 1)


def _evidence(found: Findings) -> str:
    if found.family and (doubt := doubt_about(found.family)):
        return f"None. The search could not tell which gauges exist, since {visible(doubt)}."
    text = "" if found.family is None else f"The family is: {found.family}. "
    if found.stretches:
        text += f"{_under_random_gauges(found)} {_under_aimed_gauges(found)}"
    else:
        text += "Its matrices change no cosine, whatever the vectors, so none was drawn."
    if _has_shifts(found):
        text += " Its shifts were not drawn, and can change cosines, whitened or not."
    return text


def _under_random_gauges(found: Findings) -> str:
    quoted, given = found.quoted, found.input
    what, up_to = ("linear map", "") if found.general else ("member", "up to ")
    whom = f"{given.queries:,} sampled vectors" if given.sampled else "these vectors"
    text = f"A random {what} that stretches one direction {up_to}{QUOTED_KAPPA} times as much as"
    text += " another"
    if given.k > 1 and _room_to_change(found):
        text += f" replaces {quoted.replaced.mean:.1%} of the {given.k} neighbours, and"
    text += f" changes the nearest neighbour of {quoted.top1_flip_rate.mean:.1%} of {whom}."
    if not _room_to_change(found):
        text += " The lists hold every row, so they were not tested: choose a smaller k."
    if found.labels and quoted.purity:
        text += (
            " The share of neighbours with the query's label goes from"
            f" {found.labels.purity.mean:.1%} to {quoted.purity.mean:.1%}."
        )
    return text


def _under_aimed_gauges(found: Findings) -> str:
    median = found.fragility.percentiles[50]
    if median is None:
        share = "all" if found.fragility.unflippable == found.input.queries else "most"
        return f"Under every linear map {share} keep their nearest neighbour, as duplicates do."
    if median == 1:
        return "For at least half, the nearest neighbour is tied with another already."
    size = "about" if found.general else "at least"
    return (
        f"Aimed at each vector in turn, it takes a stretch of {size} {median:.2f} times to change"
        " half of the nearest neighbours."
    )


def _yardstick(found: Findings) -> str:
    text = (
        "In the book's Digits network, a random linear map of that strength replaces"
        f" {DIGITS_REPLACED:.0%} of 10 neighbours and {DIGITS_FLIPPED:.0%} of the nearest, and"
        f" changes no prediction. Under {HOLDING_PERCENT}% counts here as holding"
    )
    if 0 < (room := _room_to_change(found)) < 0.9:
        return (
            f"{text}, or under {HOLDING_PERCENT * room:.1f}% for the lists, since with so few"
            f" rows even chance would replace only {room:.0%}."
        )
    return f"{text}."


def _scope(found: Findings) -> str:
    if found.family is None:
        text = (
            "If only linear layers read these vectors, the model can undo any such map. The map is"
            " then a gauge, and what it changes is not fixed by the model's outputs. Other readers,"
            " such as a normalisation, allow fewer."
        )
    else:
        text = (
            "A gauge is a linear map that the model can undo, so what it changes is not fixed by"
            " the model's outputs."
        )
        if isinstance(found.family, Found):
            return f"{text} A search of the model gave this family, and can miss gauges."
    return (
        f"{text} But if the vectors are the output of a model trained on their cosines, as for"
        " search, those cosines are its function: no stretch is a gauge there, and the figures show"
        " only sensitivity to distortion. The audit cannot know which from the vectors."
    )


def _next_step(found: Findings) -> str:
    verdict, whitened = decide(found), found.metrics.whitened
    if verdict is Verdict.DUPLICATES:
        return "Remove any duplicates, and audit again."
    if verdict is Verdict.SHIFTS:
        return "Test your statistic against the shifts with gl.invariance, and this family."
    if verdict in (Verdict.NOT_TESTED, Verdict.NONE_FOUND, Verdict.NO_STRETCH):
        return "Audit again with no family, to see what a stretch would do if the model has one."
    if verdict is Verdict.YES:
        return "Report the neighbours with this strength, and test other claims with gl.invariance."

    if not isinstance(whitened, Change):
        remedy = "say that the neighbours belong to these weights only"
    elif _has_shifts(found):
        remedy = "use the neighbours of gl.whiten(H, center=True), which no gauge changes"
    else:
        remedy = "use the neighbours of gl.whiten(H), which no gauge changes"
    if isinstance(whitened, Change):
        remedy += ", after checking that they suit your task"
    if found.family is None:
        return (
            "Find out how the model was trained. If not on these cosines, find its gauges with"
            f" networks.site and audit again with that family, or {remedy}."
        )
    return f"For a claim about the model, {remedy}."
