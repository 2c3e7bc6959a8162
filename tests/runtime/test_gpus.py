"""How processes find their ranks and share GPUs. The GPUs are lists of made-up names."""

import textwrap

import pytest
from runtime.test_processes import together

from svibjax import SvibjaxError
from svibjax.cli.main import run
from svibjax.runtime.gpus import share_of_gpus

FIRST_HOST, SECOND_HOST = list("abcdefgh"), list("ijklmnop")


@pytest.mark.parametrize(
    "seen",
    [
        [FIRST_HOST],
        [FIRST_HOST, SECOND_HOST],
        [FIRST_HOST] * 8 + [SECOND_HOST] * 8,
        [FIRST_HOST, SECOND_HOST] * 2,  # ranks that take the hosts in turn
        [[gpu] for gpu in FIRST_HOST],  # as Slurm's --gpus-per-task=1 shows them
    ],
)
def test_every_gpu_is_used_once(seen):
    taken = [[gpus[place] for place in share_of_gpus(seen, process)] for process, gpus in enumerate(seen)]
    assert sorted(gpu for gpus in taken for gpu in gpus) == sorted({gpu for gpus in seen for gpu in gpus})
    assert len({len(gpus) for gpus in taken}) == 1


@pytest.mark.parametrize("processes", [3, 9])
def test_an_uneven_share_is_refused(processes):
    with pytest.raises(SvibjaxError, match="one process for each host or for each GPU"):
        share_of_gpus([FIRST_HOST] * processes, 0)


def test_open_mpi_5_inside_slurm_is_not_given_slurms_rank(monkeypatch, capsys):
    monkeypatch.setattr("jax.distributed.initialize", None)
    for name, value in {"SLURM_JOB_ID": "7", "OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_SIZE": "4"}.items():
        monkeypatch.setenv(name, value)
    assert run(["bench", "svib/dsprites/S-A", "--distributed"]) == 2
    assert "add --coordinator" in capsys.readouterr().err


@pytest.mark.slow
def test_joined_processes_take_their_own_gpus_and_keep_no_compile_cache():
    script = """
        import os, sys, jax
        from svibjax.runtime import cluster, gpus
        address, rank = sys.argv[1:]
        os.environ |= {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "1", "SLURM_LOCALID": "0"}
        os.environ |= {"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_LOCAL_RANK": rank}
        gpus.visible_gpus = lambda: list("abcd")
        cluster.ClusterFlags(distributed=True, coordinator=address).join()
        print(jax.config.values["jax_cuda_visible_devices"], jax.config.values["jax_enable_compilation_cache"])
    """
    printed = together(lambda address, number: ["-c", textwrap.dedent(script), address, str(number)])
    assert [text.split() for text in printed] == [["0,1", "False"], ["2,3", "False"]]
