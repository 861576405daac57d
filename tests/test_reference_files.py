"""A table of set points, as people type it."""

import pytest

from nncontrol.errors import InputError
from nncontrol.logs import read_columns, read_log


@pytest.fixture
def save(tmp_path):
    def write(lines):
        (path := tmp_path / "profile.csv").write_text(lines.replace(" / ", "\n"), encoding="utf-8")
        return path

    return write


@pytest.mark.parametrize(
    "lines",
    [
        "time,setpoint,note / 0,150,preheat / 30,200 / 1800,130",
        "time,setpoint,note / 0,150 / 30,200,soak / 1800,130,cool",
        "time,setpoint,note / 0,150,preheat / 30,200,2 hours / 1800,130",
        "time,setpoint / 0,150,preheat / 30,200 / 1800,130,cool, then open",
        "0,150,preheat / 30,200 / 1800,130",
        "phase,time,setpoint / preheat,0,150 / soak,30,200 / ,1800,130",
        "time setpoint / 0 150 warm it up / 30 200 / 1800 130 let it cool down",
        "time,setpoint / 0,150 # preheat / 30,200 (soak) / 1800,130",
        "# oven 2 / time,setpoint / # first, warm up / 0,150 / #10,170 / 30,200 / 1800,130",
        "time,setpoint / 0,150 C / 30,200 / 1800,130",
        "time,setpoint (degC) / 0 s,150 °C / 30s,200°C / 30 min,130 C",
        "time,setpoint / 0,150 mm / 0.5 min,200 mm / 0.5 h,130 mm",
        "0 s 150 / 30 s 200 / 30 min 130",
        "time,setpoint / start,150 / 30,200 / 1800,130",
        "Oven 2, left / time,1 / 0,150 / 30,200 / 1800,130",
        "time (mm:ss),setpoint / 0:00,150 / 0:30,200 / 30:00,130",
        "time,setpoint / mm:ss,degC / Start,150 / 0:30,200 / 30:00,130",
        "time [min],setpoint / 99:30,150 / 100:00,200 / 129:30,130",
        "time (m:s),setpoint / 0,150 / 0:30,200 / 0:30:00,130",
        "time,setpoint / 23:59:30,150 / 0:00:00,200 / 0:29:30,130",
        "Minuten;Soll / 0;150 / 0,5;200 / 30;130",
        "time;setpoint / 0;150,0 / 30;200,0 / 1.800;130,0",
        "time;setpoint / 0.000;150.000 / 30.000;200.000 / 1800.000;130.000",
    ],
)
def test_every_row_is_read(save, lines):
    times, values = read_columns(save(lines))
    assert (times - times[0]).tolist() == [0, 30, 1800] and values.tolist() == [[150], [200], [130]]


@pytest.mark.parametrize(
    "lines", ["time (hh:mm),y / 0:00,1 / 0:30,2", "time,y / 08:00,1 / 08:30,2", "time,y / 11:45 AM,1 / 12:15 PM,2"]
)
def test_hours_and_minutes(save, lines):
    assert read_columns(save(lines))[0].tolist() == [0, 1800]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("time,y / 0:00,150 / 0:30,200", "line 3: '0:30' may be minutes and seconds, or hours"),
        ("time,y / 1:00,150 / 1:30,200", "may be minutes and seconds, or hours"),
        ("time (mm:ss),y / 0:00,1 / 50:00,2 / 5:00,3", "line 4: time runs backwards"),
        ("time;y / 0;150 / 1.800;200", "line 3: in '1.800', the point may mark decimals or thousands"),
        ("time,y / 0,n/a / 30,200 / 60,130", "line 2"),
        ("time,y / 0,about 150 / 30,200 / 60,130", "line 2.*about 150"),
        ("time,y / #REF!,150 / 30,200 / 60,130", "line 2"),
        ("time,y / ,150 / 30,200 / 60,130", "line 2"),
        ("time,y / 0 / 30,200 / 60,130", "line 2"),
        ("time,y / 0,150,5 / 30,200 / 60,130", "line 2"),
        ("0,off / 30,200 / 60,130", "line 1"),
        ("preheat,150 / 30,200 / 60,130", "'preheat' is not a time"),
        ("time,y / 0,150 C / 30,400 F", "line 3: '400 F' may not be in the unit"),
        ("time,y / 0,900 / 30,1.5 k", "line 3: '1.5 k' may not be in the unit"),
        ("time,y / 0,1 / 10 min,2 / 20,3", "line 4: the unit of this time is in doubt"),
        ("time,y / 0,1 / 10 m,2", "line 3: the unit of this time is in doubt"),
    ],
)
def test_a_doubt_is_named(save, lines, message):
    with pytest.raises(InputError, match=message):
        read_columns(save(lines))


def test_a_log_keeps_its_first_row_too(save):
    rows = " / ".join(f"0:{k:02},{k % 3},{k * k}" + ",heater on" * (k == 0) for k in range(60))
    record = read_log(save("time (mm:ss),u,y / " + rows), "u", "y")
    assert (record.rows, record.period) == (60, 1)
