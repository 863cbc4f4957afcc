"""An audit's findings in plain words and small tables. Its own words are ASCII."""

from collections.abc import Iterator

from gaugelib.auditing import verdict
from gaugelib.auditing.findings import Change, Estimate, Findings, Row, Skipped
from gaugelib.auditing.layout import Section, as_typed, visible


def _number(found: Estimate, form: str = ".1%") -> str:
    text = f"{found.mean:{form}}"
    if found.std_over_gauges is not None:
        text += f" +/- {found.std_over_gauges:{form.lstrip('+z')}}"
    if found.interval:
        text += " [{:{form}}, {:{form}}]".format(*found.interval, form=form)
    return text


def _kappa(value: float | None) -> str:
    return "infinite" if value is None else f"{value:.2f}"


def _name(row: Row) -> str:
    return f"row {row.row}" if row.name is None else f"{as_typed(row.name)} (row {row.row})"


def _cells(change: Change) -> dict[str, str]:
    return {
        "share of neighbours new": _number(change.replaced),
        "nearest one changed": _number(change.top1_flip_rate),
        "mean change of cosine": _number(change.mean_abs_delta_cos, ".3f"),
    }


def sections(found: Findings) -> Iterator[Section]:
    """Yield each part of the report, the verdict first, named after its file if there is one."""
    source = found.input.source
    title = f"Gauge audit of {as_typed(source)}" if source else "Gauge audit"
    yield Section(title, verdict.answer(found), notes=verdict.reasons(found))
    yield _settings(found)
    if verdict.on_one_line(found):
        return
    yield _spread(found)
    yield from (_random_gauges(found), _chosen_gauges(found))
    metrics = {name: each for name, each in vars(found.metrics).items() if each is not None}
    yield _invariant_metrics(metrics)
    if found.labels:
        yield _purity(found, metrics)


def _settings(found: Findings) -> Section:
    given = found.input
    text = (
        f"{given.rows:,} vectors in {given.dimensions:,} dimensions. Neighbours are the {given.k}"
        " nearest by cosine. Rows count from 0, and a heading is not a row."
    )
    if given.zero_rows:
        text += f" Zero rows have no cosine, and {given.zero_rows:,} were left out."
    if given.sampled:
        text += (
            f" A random sample of {given.queries:,} served as queries, each searched against all"
            " rows. Brackets are 95% confidence intervals for that sampling, for these gauges."
        )
    if found.family is None:
        text += " No family of gauges was given, so the general one was assumed."
    else:
        text += f" Family of gauges: {visible(str(found.family))}."
    text += f" Seed {found.seed}, gaugelib {visible(found.gaugelib_version)}."
    return Section("What was measured?", text)


def _spread(found: Findings) -> Section:
    cloud, possible = found.cloud, min(found.input.rows, found.input.dimensions)
    depend = "depend on the gauge" if found.general else "can change under a stretch"
    text = (
        f"The mean cosine of two vectors is {cloud.mean_cosine:z.3f}; with no favoured direction"
        f" it would be near 0. One direction holds {cloud.top_share:.0%} of their squared"
        f" length, and in effect they spread over {cloud.participation_ratio:.1f} dimensions"
        f" (participation ratio). All three figures {depend}."
    )
    if cloud.rank is not None:
        text += f" Their rank does not: it is {cloud.rank:,}, of a possible {possible:,}."
    return Section("How are the vectors spread?", " ".join([text, *map(visible, found.warnings)]))


def _random_gauges(found: Findings) -> Section:
    title = "How far does a random gauge move them?"
    text = "A gauge's strength, kappa, is its largest stretch over its smallest."
    if not found.stretches:
        return Section(title, f"{text} The family given has no stretch, so none was drawn.")
    text += f" Below are means +/- standard deviations over {found.input.draws} gauges."
    table = [{"kappa": str(each.kappa), **_cells(each)} for each in found.sweep]
    if not found.general:
        text += " They are random members of the family; others no stronger may do much more."
        return Section(title, text, table)
    text += (
        " The predicted mean change of cosine has nothing fitted, and is rough below 16 dimensions."
        " These gauges are randomly oriented; others of the same strength can do much more."
    )
    for row, each in zip(table, found.sweep, strict=True):
        row["predicted"] = f"{each.predicted_abs_delta_cos:.3f}"
    return Section(title, text, table)


def _chosen_gauges(found: Findings) -> Section:
    fragility = found.fragility
    median = _kappa(fragility.percentiles[50])
    if fragility.median_interval:
        median += " [{}, {}]".format(*map(_kappa, fragility.median_interval))
    what = "gauge" if found.general else "linear map"
    text = (
        f"kappa* is the strength of the weakest {what} that changes a vector's nearest neighbour,"
        f" when chosen for that vector. Its median is {median}, and it is below 2 for"
        f" {_number(fragility.below_2)} of the queries. Of {found.input.queries:,} queries,"
        f" {fragility.tied:,} are tied already and {fragility.unflippable:,} cannot be flipped"
        " (duplicates, for example)."
    )
    if not found.general:
        text += " That map need not be in this family, so here kappa* is a lower bound."
    table = [
        {"kappa*": f"{race.kappa:.5f}", "most fragile query": _name(race.query)}
        | {"its nearest": _name(race.nearest), "would become": _name(race.rival)}
        for race in fragility.most_fragile
    ]
    return Section("How fragile is each nearest neighbour?", text, table, has_figure=True)


def _invariant_metrics(metrics: dict[str, Change | Skipped]) -> Section:
    text, table = "Whitened cosines are the same in every gauge", []
    if "readout" in metrics:
        text += ", and so are those of the readout's logits, less their mean over classes"
    text += ". Invariant need not mean better. Any changes here are from the original cosines."
    for name, each in metrics.items():
        if isinstance(each, Skipped):
            reason = visible(each.skipped)
            text += f" The {name} metric was left out: {reason}."
        else:
            table.append({"metric": name, **_cells(each)})
    return Section("What does an invariant metric change?", text, table)


def _purity(found: Findings, metrics: dict[str, Change | Skipped]) -> Section:
    assert found.labels is not None
    drawn = {f"kappa = {each.kappa}": each for each in found.sweep if found.stretches}
    cases = drawn | metrics
    table, points = [], {}
    for name, each in cases.items():
        if isinstance(each, Change) and each.purity and each.purity_change:
            points[name] = 100 * each.purity_change.mean
            change = _number(each.purity_change, "+z.1%").replace("%", "")
            purity = _number(each.purity)
            table.append({"geometry": name, "purity": purity, "change, in points": change})
    if drawn and not points:
        raise ValueError("it has labels, but no purities")
    text = (
        "Purity is the share of neighbours with the query's label. It is"
        f" {_number(found.labels.purity)} as given, where chance is {found.labels.chance:.1%}."
    )
    if points:
        most = max(points, key=lambda name: abs(points[name]))
        text += f" The largest change is {points[most]:+z.1f} points ({most})."
    return Section("Does it matter for the labels?", text, table)
