"""A marking sheet shows all that a student put under a question, and runs none of it."""

import re

from tests.course.classroom import BESIDE, INLINE, PASTED, PLOTTED, Classroom, marked_class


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
