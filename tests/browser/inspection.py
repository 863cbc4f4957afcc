"""Questions to ask of an open page. Each returns the faults that it finds."""

from functools import cache

from tools.site.packages import npm_package

AXE = (
    "axe-core",
    "4.14.1",
    "sha512-FHfa+lmNjQZfJz1q8wKqIDwC6DExcHt/pkjNQb09a3NPjCKg2rhu5qb2S4r76ASyFNNtuFooJpZe37OgudVGtQ==",
)

#: Resolves once MathJax is done, no transition is under way, and fit.js has seen the result.
SETTLED = """async () => {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  document.getAnimations().forEach(each => each instanceof CSSTransition && each.finish());
  for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
}"""

#: Content that leaves a box which clips it. On a screen it may, if the box scrolls and says so.
CUT = """onPaper => {
  const found = [];
  for (const box of document.querySelectorAll("article, article :not(mjx-math *, pre *, svg *)")) {
    if (box.closest("mjx-assistive-mml, .cm-editor, iframe") || box.clientWidth < 2) continue;
    const style = getComputedStyle(box);
    const clips = style.overflowX != "visible" || box.matches("article");
    if (!clips || box.scrollWidth <= box.clientWidth + 1) continue;
    const reachable = style.overflowX == "auto" && style.borderImageSource != "none";
    if (onPaper || !reachable) {
      found.push(`${box.localName}.${box.className}: ${box.textContent.trim().slice(0, 60)}`);
    }
  }
  return found;
}"""

#: The bar of a raised ⊤ lies at the very top of its formula, and is lost if the box ends there.
SHAVED = """() => [...document.querySelectorAll("article mjx-math")].filter(formula => {
  const box = [formula.parentNode, formula.closest(".math")].find(
    each => each && getComputedStyle(each).overflowY != "visible");
  if (!box || !formula.checkVisibility()) return false;
  const [inner, outer] = [formula, box].map(each => each.getBoundingClientRect());
  return inner.top < outer.top + 1 || inner.bottom > outer.bottom - 1;
}).map(formula => formula.parentNode.textContent.slice(0, 60))"""

NOT_BLACK = """() => [...new Set([...document.querySelectorAll("article :not(mjx-container *)")]
  .filter(each => [...each.childNodes].some(node => node.data?.trim()) && each.checkVisibility())
  .map(each => getComputedStyle(each).color).filter(colour => colour != "rgb(0, 0, 0)"))]"""

WITHOUT_STILL = """() => [...document.querySelectorAll("article iframe")].filter(frame => {
  const still = frame.closest("figure")?.querySelector("img");
  return frame.checkVisibility() || !still?.checkVisibility() || !still.naturalWidth;
}).map(frame => frame.title)"""

#: Two thirds of a chapter's elements are glyphs or coloured tokens, and axe pays for each.
THIN = """() => {
  const seen = new Set();
  const place = each => each ? `${place(each.parentElement)}/${each.className}` : "";
  for (const token of document.querySelectorAll("article pre span:not(:has(*))")) {
    const kind = place(token);
    if (seen.has(kind)) token.replaceWith(token.textContent);
    else if (/\\w\\w/.test(token.textContent) || token.matches(".o, .p, .w")) seen.add(kind);
  }
  document.querySelectorAll("article pre").forEach(each => each.normalize());
  for (const glyphs of document.querySelectorAll("mjx-math[aria-hidden='true']")) {
    if (!glyphs.closest(".overflows")) glyphs.replaceChildren();
  }
}"""


def thin(page):
    """Keep one token of each colour on each background, and no glyph that is hidden from axe."""
    page.evaluate(THIN)


def settle(page):
    page.evaluate(SETTLED)


def screen_faults(page):
    settle(page)
    return {"cut off": page.evaluate(CUT, False), "shaved formula": page.evaluate(SHAVED)}


def paper_faults(page):
    """Lay the page out for A4 or US Letter, within margins of 1 cm."""
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1000})
    settle(page)
    return {
        "cut off in print": page.evaluate(CUT, True),
        "not black in print": page.evaluate(NOT_BLACK),
        "no still in print": page.evaluate(WITHOUT_STILL),
    }


@cache
def _axe():
    return npm_package(*AXE)["axe.min.js"].decode()


def accessibility_faults(page):
    """List axe-core's serious and critical findings, by all its default rules."""
    # Axe does not enter a sandboxed frame, so each frame is a document of its own.
    found = []
    for frame in getattr(page, "frames", [page]):
        if not frame.evaluate("'axe' in window"):
            frame.evaluate(_axe())
        options = {"resultTypes": ["violations"], "iframes": False}
        found += [
            f"{rule['id']}: {node['html'][:150]} {node['failureSummary']}"
            for rule in frame.evaluate("async o => (await axe.run(o)).violations", options)
            if rule["impact"] in ("serious", "critical")
            for node in rule["nodes"]
        ]
    return found
