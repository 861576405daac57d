from datetime import datetime, timedelta

import numpy as np
import pytest
from scipy.io import savemat

from nncontrol.errors import InputError
from nncontrol.logs import read_columns, read_log

K = np.arange(60)
U, Y = (K * 7 % 11) / 4 - 1, np.round(np.sin(K / 5) + K**2 / 1000, 4)


def rows(time=K / 4, u=U, y=Y, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in zip(time, u, y, strict=True))


def stamps(form):
    return [(datetime(2024, 3, 1, 23, 59, 55) + timedelta(seconds=k / 4)).strftime(form) for k in range(60)]


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "log.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


FORMS = {
    "clean": "time,u,y\n" + rows(),
    "windows": "\ufefftime,u,y\r\n" + rows().replace("\n", "\r\n"),
    "titles": "Rig 4, morning\nGain: 2\n\ntime,u,y\n" + rows(),
    "units in names": "Time (ms), U (%), Y [degC]\n" + rows(K * 250),
    "unit as a suffix": "time_us,u,y\n" + rows(K * 250_000),
    "line of units": "t,u,y\n(ms),[V],[V]\n\n" + rows(K * 250),
    "bare units": "t,u,y\nms,-,V\n" + rows(K * 250),
    "decimal commas": ("Time (µs);u (°);y\n" + rows(K * 250_000, separator=";").replace(".", ",")).encode("latin-1"),
    "spaces": "# time (s)  u  y\n" + rows(separator="   "),
    "tabs": "time\tu\ty\n" + rows(separator="\t"),
    "index column": ",time,u,y\n" + rows([f"{k},{k / 4}" for k in K]),
    "empty columns": "time,u,y,,\n" + rows().replace("\n", ",,\n") + ",,,,\n",
    "negative times": "time,u,y\n" + rows(K / 4 - 5),
    "epoch times": "time,u,y\n" + rows(K / 4 + 1.7e9),
    "last line cut": "time,u,y,mode\n" + rows().replace("\n", ",run\n") + "15.0,0.5,0.1",
    "iso stamps": "time,u,y\n" + rows(stamps("%Y-%m-%dT%H:%M:%S.%fZ")),
    "day first": "time,u,y\n" + rows(stamps("%d/%m/%Y %H:%M:%S.%f")),
    "month first": "time,u,y\n" + rows(stamps("%m/%d/%Y %H:%M:%S.%f")),
    "past midnight": "time,u,y\n" + rows(stamps("%H:%M:%S.%f")),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_log_reads_the_same_however_it_was_saved(save, form):
    record = read_log(save(FORMS[form]), "u", "y")
    assert (record.rows, record.period) == (60, 0.25)
    assert np.array_equal(record.u[:, 0], U) and np.array_equal(record.y[:, 0], Y)


def test_columns_go_by_number_when_there_is_no_header(save):
    assert np.array_equal(read_log(save(rows()), 2, "3", time=1).y[:, 0], Y)


def test_matlab_vectors_are_columns(tmp_path):
    savemat(tmp_path / "log.mat", {"t": (K / 4)[:, None], "run": {"u": U, "y": Y[:, None]}, "gain": 2.0})
    record = read_log(tmp_path / "log.mat", "run.u", "run.y")
    assert record.period == 0.25 and np.array_equal(record.y[:, 0], Y)


def test_jittered_stamps_are_resampled_onto_the_signal(save):
    times = np.arange(400) / 100 + np.append(0, np.random.default_rng(0).uniform(-0.003, 0.003, 399))
    record = read_log(save("time,u,y\n" + rows(times, (times > 2) * 1, np.sin(3 * times))), "u", "y")
    assert record.period == 0.01 and "resampled" in record.notes[-1]
    assert np.allclose(record.y[:-1, 0], np.sin(0.03 * np.arange(399)), atol=5e-4)
    assert record.u.sum() / 100 == pytest.approx(4 - times[times > 2][0])


def test_a_gap_splits_the_record_and_a_lost_row_is_bridged(save):
    kept = (K != 10) & ((K < 30) | (K >= 40))
    record = read_log(save("time,u,y\n" + rows(K[kept], U[kept], Y[kept])), "u", "y")
    assert (record.rows, len(record), record.breaks) == (49, 50, (30,))
    assert record.y[10, 0] == pytest.approx((Y[9] + Y[11]) / 2)
    assert np.array_equal(record.y[30:, 0], Y[40:])
    assert any("1 gap" in note for note in record.notes)


def test_a_log_of_changes_only_is_held_between_rows(save):
    k = np.arange(2000)
    u, y = (k // 150 % 2) * 1.0, np.round(30 * np.sin(k / 40) ** 3)
    changed = np.append(True, (np.diff(u) != 0) | (np.diff(y) != 0))
    record = read_log(save("time,u,y\n" + rows(k[changed] / 50, u[changed], y[changed])), "u", "y")
    assert record.period == 0.02 and not record.breaks
    assert np.array_equal(record.y[:, 0], y[: len(record)]) and np.array_equal(record.u[:, 0], u[: len(record)])
    assert any("only when a value changes" in note for note in record.notes)


def test_a_log_that_was_resampled_faster_than_its_sensor_is_pointed_out(save):
    record = read_log(save("time,u,y\n" + rows(y=np.repeat(Y[::6], 6))), "u", "y")
    assert "resampled" in record.notes[-1]


def test_time_that_runs_backwards_is_refused_until_a_period_is_given(save):
    path = save("time,u,y\n" + rows(-K))
    with pytest.raises(InputError, match=r"line 3: time runs backwards.*--period"):
        read_log(path, "u", "y")
    for time in (None, "time"):
        assert np.array_equal(read_log(path, "u", "y", time=time, period=0.1).y[:, 0], Y)


def test_a_period_relabels_the_rows_unless_the_time_column_is_named(save):
    path = save(FORMS["clean"])
    assert len(read_log(path, "u", "y", period=0.5)) == 60
    slower = read_log(path, "u", "y", time="time", period=0.5)
    assert np.allclose(slower.y[:30, 0], Y[::2]) and np.allclose(slower.u[:30, 0], (U[::2] + U[1::2]) / 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of numbers"),
        ("time,u,yy\n" + rows(), "no column 'y'; did you mean 'yy'"),
        ("time,y,y,u\n" + rows().replace("\n", ",1\n"), "columns 2 and 3"),
        ("n,u,y\n" + rows(), "give --time, or --period"),
        ("time (furlongs),u,y\n" + rows(), "not a unit of time"),
        ("time,u,y\n" + rows(y=["high"] * 60), "line 2: 'high' is not a number"),
        ("time;u;y\n" + rows(y=["1,250"] * 60, separator=";"), "decimals or thousands"),
        ("time,u,y\n" + rows(K // 10), "different stamps"),
        ("time,u,y\n" + rows(45000 + K / 86400), "spreadsheet's date"),
        ("time,u,y\n" + rows() + "1,2,3,4,5,6\n", "line 62"),
        (FORMS["clean"].encode("utf-16"), "UTF-16"),
    ],
    ids=range(11),
)
def test_a_refusal_names_the_cause(save, content, message):
    with pytest.raises(InputError, match=message):
        read_log(save(content), "u", "y")


@pytest.mark.parametrize("header", ["", "time, value\n", "Minute mark,level\n"])
def test_a_typed_table_keeps_its_uneven_times(save, header):
    times, values = read_columns(save(header + "0, 20\n1.5, 35\n\n1.5, 40\n10, 40"))
    assert times.tolist() == [60 * t if "Minute" in header else t for t in (0, 1.5, 1.5, 10)]
    assert values.tolist() == [[20], [35], [40], [40]]


def test_a_typed_table_may_not_lose_a_row(save):
    with pytest.raises(InputError, match="line 3"):
        read_columns(save("time,value\n0,1\n1,2O\n2,3\n"))
