"""Neither `make clean` nor a build deletes what someone made under `_build`."""

from tests.tooling.toybook import BUILD, edit, make_checkout, run

MINE = ["grades/gradebook.csv", "assignments/a.ipynb", "html/CNAME", "html/notebooks/mine.ipynb"]


def test_only_what_a_build_wrote_and_nobody_changed_is_deleted(tmp_path):
    root, build = make_checkout(tmp_path), tmp_path / "_build"
    edit(root / "_config.yml", "execute_notebooks: cache", 'execute_notebooks: "off"')
    for name in MINE:
        (build / name).parent.mkdir(parents=True, exist_ok=True)
        (build / name).write_text("mine")
    built = run(root, *BUILD)
    assert built.returncode == 0, built.stdout + built.stderr

    (build / "html/notebooks/toy.ipynb").write_text("mine")
    refused = run(root, *BUILD)
    assert refused.returncode == 1 and "toy.ipynb" in refused.stderr

    cleaned = run(root, "-m", "tools.site.built_files")
    assert cleaned.returncode == 0 and "grades" in cleaned.stdout
    (build / "pairs.json").unlink()
    left = {path: path.read_text() for path in build.rglob("*") if path.is_file()}
    assert left == {build / name: "mine" for name in [*MINE, "html/notebooks/toy.ipynb"]}
    assert not (build / "html/book").exists()
