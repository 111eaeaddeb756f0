import os
import subprocess
import sys
from pathlib import Path

import pytest

from downslope.cli.flag_values import flag_for
from downslope.words import option, options_written

TABLE = "Title\n\nx,w,kind,y\n1,1,a,2.5\n2,1,b,\n4,{},a,{}\n{},2,b,7\n9,1,a,9\n"


@pytest.mark.parametrize(
    ("cells", "flags", "words"),
    [
        ((1, 3, "inf"), "", "'x' has an infinite value in row 7"),
        ((1, "inf", 5), "", "target 'y' is infinite in row 6"),
        ((1, -3, 5), "--loss poisson", "first in row 6"),
        ((-1, 3, 5), "--weight w", "weight 'w' is negative in row 6"),
        (("", 3, 5), "--weight w", "weight 'w' is missing in row 6"),
        ((0, 3, 5), "--exposure w", "exposure 'w' is zero in row 6"),
        (None, "--weight kind", "must hold numbers"),
        (None, "--weight y", "both name 'y'"),
        (None, "--drop kynd", "Did you mean 'kind'?"),
        (None, "--drop x --drop w --drop kind", "no column left"),
        (None, "--task classes", "has a fraction in row 4"),
        (None, "--task classes --loss huber", "cannot go with"),
        (None, "--exposure w --loss huber", "--exposure is for counts"),
        (None, "--loss poison", "--loss must be one of"),
        (None, "--loss logistic", "classes get the log loss"),
        (None, "--learning-rate -1", "--learning-rate must be"),
        (None, "--l1-ratio 1", "--alpha cv"),
        (None, "--alpha lots", "a number or 'cv'"),
        (None, "--fixed z=1", "--fixed names 'z'"),
        (None, "--fixed x", "NAME=VALUE"),
        (None, "--bounds x=2:1", "lower bound first"),
        (None, "--dropout 0.1", "--dropout is for --model net"),
        (None, "--model net --alpha 1", "--alpha is for --model linear"),
        (None, "--model net --summary s.csv", "for --model linear or additive"),
        (None, "--class-weight balanced", "--class-weight needs a target of classes"),
        (None, "--holdout 20", "such as 0.2"),
        (None, "--out table0.csv", "overwrite the input"),
        (None, "--out a --report ./a", "both name"),
        (None, "--out nowhere/m", "does not exist"),
        (None, "--out .", "name of a file"),
        (None, "--summary s.xlsx", "writes CSV"),
        (None, "--epoch 3", "--epochs"),
    ],
)
def test_bad_input_is_named(run, save, tmp_path, cells, flags, words):
    data = save(TABLE.format(*cells or (1, 3, 5)))
    result = run("fit", data, "--target", "y", *flags.split(), status=2)
    assert words in result.err
    assert not result.out
    assert list(tmp_path.iterdir()) == [data]


def test_prices_as_classes_are_refused(run, save, r):
    data = save({"x": r.normal(size=5000), "y": r.permutation(5000)})
    assert "the limit is 1,000" in run("fit", data, "--target", "y", "--task", "classes", status=2).err


def test_one_class_no_target_and_no_model(run, save):
    data = save("x,y,z\n1,a,\n2,a,\n")
    assert "only one value or class" in run("fit", data, "--target", "y", status=2).err
    assert "missing in every row" in run("fit", data, "--target", "z", status=2).err
    assert "The columns are 'x', 'y' and 'z'" in run("fit", data, status=2).err
    assert "Name the model first" in run("predict", data, data, status=2).err
    assert "'absent'" in run("explain", "absent", status=2).err


def test_no_input_is_overwritten_and_a_failed_write_leaves_the_old_file(run, save):
    data = save(TABLE.format(1, 3, 5))
    run("fit", data, "--target", "y", "--out", "m")
    os.link(data, "twin.csv")
    for out in ("m", "twin.csv"):
        assert "overwrite" in run("predict", "m", data, "--out", out, status=2).err
    Path("p.csv").write_text("old")
    run("predict", "m", save(TABLE.format(1, 3, "inf")), "--out", "p.csv", status=2)
    assert Path("p.csv").read_text() == "old"


def test_a_table_is_not_overwritten_with_a_model_or_a_page(run, save):
    data, other = save(TABLE.format(1, 3, 5)), save("x\n1\n")
    for command, flag in (("fit", "--out"), ("fit", "--report"), ("learn", "--out")):
        assert "would overwrite" in run(command, data, "--target", "y", flag, other, status=2).err
    assert other.read_text() == "x\n1\n"


def test_names_stay_text_on_the_terminal(run, save):
    name = "[bold]x[/red]:smile:\x1b[2J"
    result = run("fit", save(f"{name},k,y\n1,\x1b[1m,3\n2,b,5\n4,b,6\n7,\x1b[1m,9.5\n"), "--target", "y")
    assert "[bold]x[/red]:smile:\\x1b[2J" in result.out
    assert "\x1b" not in result.out + result.err


@pytest.mark.parametrize(
    ("given", "keyword", "flag"),
    [
        (("alpha", "cv"), 'alpha="cv"', "--alpha cv"),
        (("epochs", ...), "epochs=", "--epochs"),
        (("standardize", False), "standardize=False", "--no-standardize"),
        (("learning_rate", 0.01), "learning_rate=0.01", "--learning-rate 0.01"),
        (("batch_size",), "batch_size", "--batch-size"),
    ],
)
def test_keywords_become_flags(given, keyword, flag):
    with options_written(flag_for):
        assert option(*given) == flag
    assert option(*given) == keyword


def test_advice_names_flags_and_leaves_the_users_words_alone(run, save, r):
    data = save({f"x{at}": r.normal(size=10) for at in range(12)} | {"learning_rate": r.normal(size=10)})
    flags = "fit", data, "--target", "learning_rate"
    assert "--alpha cv chooses" in run(*flags, "--out", "m").err
    assert "--alpha cv chooses" in run("explain", "m").out
    told = run(*flags, "--alpha", "cv", "--method", "gd", status=2).err
    assert "Leave out --method, --learning-rate, --schedule and --batch-size." in told
    assert "'alpha=1'. The columns are 'x0'" in run("fit", data, "--target", "alpha=1", status=2).err
    assert "Did you mean 'learning_rate'?" in run("fit", data, "--target", "learning_rat", status=2).err


def test_a_small_fit_imports_nothing_heavy_and_a_closed_pipe_is_quiet(save, r, tmp_path):
    data, model = save({"x": r.normal(size=20_000), "y": r.normal(size=20_000)}), tmp_path / "m"
    fit = [sys.executable, "-X", "importtime", "-m", "downslope", "fit", "-", "--target", "y", "--out", model]
    imports = subprocess.run(fit, input=data.read_text(), capture_output=True, text=True, check=True).stderr
    assert not [name for name in ("sklearn", "numba", "scipy", "pandas") if f" {name}\n" in imports]
    predict = [sys.executable, "-m", "downslope", "predict", model, data]
    with subprocess.Popen(predict, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"prediction\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
