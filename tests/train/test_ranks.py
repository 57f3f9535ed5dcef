"""Data-parallel training under Open MPI's mpirun, on this machine."""

import os
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from train_support import (
    BUILD,
    DEVICE,
    TENON,
    assert_same_weights,
    command_line,
    failure,
    lines,
    metadata,
    run,
    summary,
    wait_for_checkpoint,
    write_npz,
)

if not shutil.which("ompi_info") or not (BUILD / "libexec/tenon/tenon-mpi.so").exists():
    pytest.skip("needs Open MPI", allow_module_level=True)

NET = "rt1-4c3z-relu-mp2-drop0.2-3n"
MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "pml", "ob1")
LOCAL = (*MPIRUN, "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo")


def ranks(count):
    return (*LOCAL, "-n", str(count))


@pytest.fixture
def words(tmp_path):
    """The last batch has one example, so it leaves all ranks but one empty."""
    data = write_npz(tmp_path / "odd.npz", count=81, validation=31)
    return ("train", "--net", NET, "--data", data, "--batch", 16, "--epochs", 3, "--flip")


@pytest.fixture
def alone(words, tmp_path):
    path = tmp_path / "alone.safetensors"
    return path, summary(*words, "--out", path)


@pytest.mark.parametrize(("count", "device"), [(2, "host"), (3, "host"), (2, f"host,{DEVICE}")])
def test_ranks_reach_the_weights_of_one(words, alone, out, count, device):
    printed = lines(*words, "--out", out, "--precision", "fp32", launcher=ranks(count), device=device)
    assert [line["epoch"] for line in printed] == [1, 2, 3, 3]
    assert printed[-1]["ranks"] == count
    assert printed[-1]["gradient_bytes"] == 4 * printed[-1]["parameters"]
    for key in ("accuracy", "loss", "train_loss"):
        assert printed[-1][key] == pytest.approx(alone[1][key], abs=1e-4)
    assert_same_weights(out, alone[0], 1e-4)


@pytest.mark.parametrize("device", ["host", DEVICE])
def test_several_buckets_and_more_ranks_than_examples(data, out, tmp_path, device):
    words = ("train", "--net", "1100n-relu-1000n-relu-3n", "--data", data, "--limit", 3, "--batch", 2, "--epochs", 1)
    run(*words, "--optimizer", "sgd", "--out", tmp_path / "alone.safetensors")
    run(*words, "--optimizer", "sgd", "--precision", "fp32", "--out", out, launcher=ranks(3), device=device)
    assert_same_weights(out, tmp_path / "alone.safetensors", 1e-6)


def test_bf16_gradients_halve_the_bytes(words, alone, out):
    end = summary(*words, "--out", out, "--bf16-gradients", launcher=ranks(2))
    assert end["gradient_bytes"] == 2 * end["parameters"]
    assert_same_weights(out, alone[0], 5e-3)  # about one step at the peak rate


def test_batch_norm_scores_as_it_is_saved(words, out):
    end = summary(*words, "--net", "4c3z-bn-relu-mp2-3n", "--out", out, launcher=ranks(2))
    assert summary("eval", out, "--data", words[4])["loss"] == pytest.approx(end["loss"], rel=1e-5)


def test_a_killed_rank_ends_the_job_and_others_resume(words, out, tmp_path):
    words = (*words, "--data", write_npz(tmp_path / "long.npz", count=2001), "--optimizer", "sgd", "--lr", 0.002)
    line = command_line(*words, "--out", out, "--save-every", 0.01, launcher=ranks(2))
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        wait_for_checkpoint(job, out)
        children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        os.kill(int(children[-1]), signal.SIGKILL)
        assert job.wait(60) != 0
    assert metadata(out, "training")["epoch"] < 3
    run(*words, "--out", out, "--resume", launcher=ranks(3))
    run(*words, "--out", tmp_path / "alone.safetensors")
    assert_same_weights(out, tmp_path / "alone.safetensors", 1e-4)


@pytest.mark.parametrize(("option", "part"), [("--data", "training data"), ("--net", "nets"), ("--lr", "settings")])
def test_ranks_that_differ_are_refused(words, out, tmp_path, option, part):
    other = {"--data": write_npz(tmp_path / "other.npz", count=81, seed=1), "--net": "3n", "--lr": 0.1}[option]
    first = (*command_line(*words, "--out", out, launcher=ranks(1)), ":", "-n", "1")
    assert f"the ranks have different {part}" in failure(*words, "--out", out, option, other, launcher=first)
    assert not out.exists()


def test_independent_tasks_train_apart(words, alone, tmp_path):
    same, other = tmp_path / "same.safetensors", tmp_path / "other.safetensors"
    first = (*command_line(*words, "--independent", "--out", same, launcher=ranks(1)), ":", "-n", "1")
    run(*words, "--independent", "--net", "3n", "--out", other, launcher=first)
    assert_same_weights(same, alone[0], 0)
    assert summary("summary", other)["net"] == "3n"


@pytest.mark.parametrize(
    "variables",
    [
        "SLURM_STEP_NUM_TASKS=2",
        "PMI_PORT=localhost:0 PMI_ID=0 MPI_LOCALNRANKS=2",
        "PMI_PORT=localhost:0 PMI_ID=1 MPI_LOCALNRANKS=1",
        "PMI_PORT=localhost:0 PMI_ID=1 SLURM_STEP_NUM_TASKS=1",
    ],
)
def test_tasks_that_mpi_does_not_join_are_refused_unless_independent(words, out, variables):
    """What srun without PMIx, and MPICH's mpiexec -pmi-port, give a rank."""
    launcher = ("env", "OMPI_MCA_ess_singleton_isolated=1", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self", *variables.split())
    cause = failure(*words, "--out", out, launcher=launcher)
    assert "2 ranks, but MPI sees only one" in cause
    assert "--independent" in cause
    assert not out.exists()
    assert summary(*words, "--independent", launcher=launcher)["ranks"] == 1


def test_the_command_itself_needs_no_mpi():
    assert "libmpi" not in subprocess.run(["ldd", TENON], capture_output=True, text=True, check=True).stdout


@pytest.fixture
def hosts():
    """Two network namespaces joined by a cable, named after their addresses' last digit."""
    names = [f"tenon-{os.getpid()}-{index}" for index in (1, 2)]
    steps = [f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}"]
    for name in names:
        steps += [f"-n {name} address add 10.231.0.{name[-1]}/24 dev cable"]
        steps += [f"-n {name} link set {link} up" for link in ("cable", "lo")]
    with ExitStack() as stack:
        try:
            for name in names:
                subprocess.run(["ip", "netns", "add", name], check=True, capture_output=True)
                stack.callback(subprocess.run, ["ip", "netns", "delete", name], check=False)
            for step in steps:
                subprocess.run(["ip", *step.split()], check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("network namespaces can't be made here")
        yield names


def test_two_hosts(hosts, words, alone, out, tmp_path):
    agent = tmp_path / "agent"
    agent.write_text(f'#!/bin/sh\nshift\nexec ip netns exec {hosts[1]} unshare --uts sh -c "hostname second; $*"\n')
    agent.chmod(0o755)
    network = ("--mca", "plm_rsh_agent", str(agent), "--mca", "btl", "self,tcp", "--host", "10.231.0.1,10.231.0.2")
    end = summary(*words, "--out", out, launcher=("ip", "netns", "exec", hosts[0], *MPIRUN, *network))
    assert end["ranks"] == 2
    assert_same_weights(out, alone[0], 1e-4)
