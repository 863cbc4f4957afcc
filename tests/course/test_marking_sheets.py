"""A marking sheet shows all that a student put under a question, and runs none of it."""

import base64
import io
import json
import re

from PIL import Image

from tests.course.classroom import Classroom, answered, blank


def picture(colour):
    data = io.BytesIO()
    Image.new("RGB", (900, 60), colour).save(data, "png")
    return base64.b64encode(data.getvalue()).decode()


PASTED, PLOTTED, INLINE, BESIDE = map(picture, ["tomato", "teal", "gold", "plum"])
MARKUP = '<script>document.title = "theirs"</script><b onclick="x">bold</b>'
OUTPUTS = [
    {"output_type": "stream", "name": "stdout", "text": ["\x1b[31mprinted\n", MARKUP]},
    {"output_type": "display_data", "data": {"image/png": PLOTTED, "text/plain": "<Figure>"}},
    {"output_type": "display_data", "data": {"text/html": MARKUP, "application/json": {"a": 1}}},
    {"output_type": "error", "ename": "NameError", "evalue": "no H", "traceback": []},
]
FULL_ANSWER = answered(
    r"First, $h_i \mapsto D h_i$ and $a_1 < b_2$: ![my sketch](attachment:my%20sketch.png)",
    {"cell_type": "code", "source": "print(H < 1)", "outputs": OUTPUTS},
    {"cell_type": "raw", "source": "in a raw cell"},
    {"cell_type": "code", "source": "odd outputs", "outputs": [7]},
    {
        "cell_type": "markdown",
        "source": "Lastly\n$$\\begin{aligned} H' &= H D^\\top \\\\ W' &= W D^{-1} \\end{aligned}$$"
        f'\n\n<img width="9" src="data:image/png;base64,{INLINE}"> ![](figures/scan.png)'
        f" ![](absent.png) [a link](absent.html) {MARKUP}"
        r" $\href{absent.html}{x}$ $\require{html}$ $\text{<b>}$ $\def\le{\ge} \le$",
    },
    attachments={"my sketch.png": {"image/png": PASTED}},
)


def marked_class(root, monkeypatch):
    """Grade a class with every kind of answer, and return it with the path of its sheet."""
    room = Classroom(root, monkeypatch, [])
    room.hand_in("ann/hw.ipynb", FULL_ANSWER)
    (room.folder / "ann/scan.png").write_bytes(base64.b64decode(BESIDE))
    room.hand_in("blank.ipynb", blank())
    room.hand_in("cy & co.ipynb", blank().replace("Why the transpose?", r"Typed here: $\\le$"))
    gone = json.loads(blank())
    gone["cells"] = [cell for cell in gone["cells"] if "uestion 2" not in cell["source"]]
    room.hand_in("gone.ipynb", json.dumps(gone))
    assert room.grade() == 0
    return room, room.output / "marking" / "why.html"


def test_the_sheet_has_everything_under_the_question_in_order(tmp_path, monkeypatch):
    room, sheet = marked_class(tmp_path, monkeypatch)
    ann, empty, cy, gone = re.findall("<section>.*?</section>", sheet.read_text("utf-8"), re.S)
    shown = ["First", r"h_i \mapsto D h_i", PASTED, "my sketch", "print(H &lt; 1)", ">printed"]
    shown += [PLOTTED, "NameError: no H", "in a raw cell", "cannot be read", "Lastly", INLINE]
    shown += [BESIDE, "not in the notebook: absent.png", "[a link](absent.html)"]
    places = [ann.index(part) for part in shown]
    assert places == sorted(places) and "def double" not in ann and "transpose?" not in ann
    assert ann.count("&lt;script&gt;") == 3 and not re.search("<(script|b|a)[ >]", ann)
    assert "Left blank" in empty and "cy &amp; co" in cy and "Typed here" in cy
    assert "not found" in gone and "the place for the answer to why is gone" in room.attention


def test_the_sheet_keeps_in_step_with_the_gradebook_and_names_other_files(tmp_path, monkeypatch):
    names = ["ann_1_7_hw.ipynb", "ann_1_8_a&b.pdf", "cy/hw.ipynb", "cy/scans/proof.pdf"]
    room = Classroom(tmp_path, monkeypatch, names)
    room.hand_in("bob.ipynb", "cut short")
    room.grade()
    sheet = (room.output / "marking" / "why.html").read_text("utf-8")
    assert re.findall("<section><h2>(.*?)</h2>", sheet) == room.column("submission")
    ann, bob, cy = re.findall("<section>.*?</section>", sheet, re.S)
    assert "Also handed in: ann_1_8_a&amp;b.pdf<" in ann and "handed in: scans/proof.pdf<" in cy
    assert "No notebook could be read" in bob and "Also" not in bob
