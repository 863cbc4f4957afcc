"""A Sphinx extension that mends what Jupyter Book's own extensions get wrong in this book."""

from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

from tools.source.citations import author_and_year


def _drop_thebe(app: Sphinx, name: str, _: str, context: dict[str, Any], doctree: Any) -> None:
    """Thebe is always loaded. It is unused here, names a CDN, and raises a script error."""
    context["script_files"][:] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename} {script.attributes}"
    ]


def _mend_aria(app: Sphinx, name: str, _: str, context: dict[str, Any], doctree: Any) -> None:
    """A code fold's label hides its own words, and the bibliography is a list without items."""
    if "body" in context:
        body = context["body"].replace('<summary aria-label="Toggle hidden content">', "<summary>")
        context["body"] = body.replace('role="doc-biblioentry">', 'role="listitem">')


def _typeset_search(app: Sphinx, name: str, _: str, context: dict[str, Any], doctree: Any) -> None:
    """Search results quote formulas, so their page needs MathJax too."""
    if name == "search":
        app.env.domaindata["math"]["has_equations"][name] = True


def _keep_exercises_whole(app: Sphinx, doctree: nodes.document) -> None:
    """The PDF flattens the front page's sections, and an exercise's body is one."""
    if app.env.docname == app.config.root_doc:
        for section in list(doctree.findall(nodes.section)):
            if isinstance(section.parent, nodes.Admonition):
                section.parent.replace(section, nodes.container("", *section.children))


def _keep_stills(app: Sphinx, doctree: nodes.document) -> None:
    """The site would keep only a live figure's frame, but paper needs its still."""
    for bundle in doctree.findall(nodes.container):
        if bundle.get("nb_element") == "mime_bundle":
            outputs = {output["mime_type"]: output for output in bundle.children}
            if "text/html" in outputs and "gaugelib-live" in outputs["text/html"].astext():
                still = next(outputs["image/png"].findall(nodes.image)).deepcopy()
                still["classes"].append("still")
                outputs["text/html"].append(still)


def _unlink_fold_titles(app: Sphinx, doctree: nodes.document, name: str) -> None:
    """A solution's title is a link to its exercise, which takes the click meant for the fold."""
    for title in doctree.findall(nodes.title):
        if "dropdown" in title.parent["classes"]:
            for link in list(title.findall(nodes.reference)):
                link.parent.replace(link, link.children)


def _label_references(app: Sphinx, doctree: nodes.document, name: str) -> None:
    """The text cites "Amari, 1998", so the bibliography must not say "Ama98"."""
    entries = {each.citation_id: each.entry for each in app.env.domaindata["cite"]["citations"]}
    for citation in doctree.findall(nodes.citation):
        label = next(citation.findall(nodes.label))
        label[:] = [nodes.Text(author_and_year(entries[citation["ids"][0]]))]


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("html-page-context", _typeset_search, priority=100)
    app.connect("html-page-context", _drop_thebe, priority=900)
    app.connect("html-page-context", _mend_aria)
    app.connect("doctree-read", _keep_exercises_whole)
    app.connect("doctree-read", _keep_stills, priority=100)
    app.connect("doctree-resolved", _unlink_fold_titles)
    app.connect("doctree-resolved", _label_references)
    return {"parallel_read_safe": True}
