import numpy as np


def test_the_demo_catches_its_planted_faults(cli):
    status, out, _ = cli("demo", "--seconds", "0")
    assert status == 0
    assert "Caught 3 of 3 planted faults. False alarms: 0." in out
    endings = [line.rpartition("; ")[2] for line in out.splitlines() if line.startswith("  caught")]
    assert endings == ["recovered", "recovered", "still open"]


def test_the_demo_owns_up_to_a_miss(cli):
    _, out, _ = cli("demo", "--seconds", "0", "--model", "independent")
    assert "MISSED  broken correlation" in out


def test_a_file_larger_than_the_embedded_cluster_keeps_is_streamed_whole(cli, tmp_path):
    values = np.random.default_rng(0).uniform(size=300_000)
    values[[1000, 299_999]] = 9
    np.savetxt(tmp_path / "x.csv", values, header="level", comments="")
    status, out, _ = cli("demo", "x.csv", "--features", "level", "--model", "multivariate")
    assert status == 0
    assert "demo:0:1000 " in out
    assert "300,000 events gave 2 alerts." in out
