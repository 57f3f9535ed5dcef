"""What the commands make of the built-in nets on tokens."""

import numpy as np
import pytest

from train_support import failure, lines, summary, write_npz


def test_a_step_of_lstm_scores_every_token():
    *launches, total = lines("kernels", "lstm", "--input", 3, "--for", "sm_90", device=None)
    assert total["batch"] == 64
    # Each weight meets each token forward, and twice backward. The first state is zero, and needs no gradient.
    layer, head = 4 * 512 * 512, 512 * 256
    most = 2 * 64 * 3 * (3 * (4 * layer + head))
    assert most - 2 * 64 * 3 * 2 * layer <= sum(launch["operations"] for launch in launches) <= most


def test_input_is_the_number_of_tokens():
    total = summary("summary", "lstm", "--input", 5)
    assert (total["input"], total["outputs"]) == ([5], 5 * 256)
    assert "[batch, length]" in failure("summary", "lstm", "--input", "3x5")


@pytest.mark.parametrize(
    ("words", "cause"), [("--net lstm", "scores each token"), ("--net bert --mean 3 --std 2", "can't be normalised")]
)
def test_training_refuses_what_makes_no_sense_for_tokens(words, cause, tmp_path):
    np.savez(tmp_path / "tokens.npz", x=np.arange(40).reshape(20, 2), y=np.arange(20) % 2)
    assert cause in failure("train", *words.split(), "--data", tmp_path / "tokens.npz", "--out", tmp_path / "out")


@pytest.mark.parametrize("name", ["lstm", "bert", "vit_b_16"])
def test_a_file_comes_before_the_net_of_its_name(name, tmp_path):
    data = write_npz(tmp_path / "set.npz")
    (tmp_path / name).mkdir()
    assert "no model file" in failure("eval", name, "--data", data, cwd=tmp_path)
    (tmp_path / name).rmdir()
    trained = summary("train", "--net", "3n", "--data", data, "--epochs", 1, "--out", tmp_path / name)
    assert summary("eval", name, "--data", data, cwd=tmp_path)["loss"] == pytest.approx(trained["loss"])
