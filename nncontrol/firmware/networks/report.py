"""What an exported network takes, and how near it comes to float64, as text."""

from typing import Any

from nncontrol.reports.tables import table


def accuracy_text(export: dict[str, Any]) -> str:
    accuracy, is_fixed = export["accuracy"], export["format"] != "float32"
    lines = [
        f"Largest error against float64: {100 * export['error']:.2g}% of an output's span, "
        f"over {accuracy['inputs_tried']:,} inputs, corners included.",
        f"The input range is {'assumed' if export['input_range_assumed'] else 'as given'}: "
        + ("an input beyond it saturates" if is_fixed else "in float32 it only says where the error was measured")
        + ". --input-range LOW HIGH sets it, once or for each input.",
    ]
    if export["wide"]:
        lines.append(
            "It computes in 32 bits between its ports, because 16 came too near the limit or beyond it. That is "
            "several times slower; a larger --max-error keeps to 16."
        )
    for name, share in zip(_names(export, "output"), accuracy["saturated"], strict=True):
        lines += [f"--output-range saturates {name} on {100 * share:.2g}% of those inputs."] if share else []
    return "\n\n".join([_inputs(export), _outputs(export), "\n".join(lines)])


def _names(export: dict[str, Any], port: str) -> list[str]:
    return export[port].get("names") or [f"{port} {i + 1}" for i in range(len(export[port]["scale"]))]


def _inputs(export: dict[str, Any]) -> str:
    names, ranges = _names(export, "input"), export["input_range"]
    if len(ranges) > 1 and all(ends == ranges[0] for ends in ranges):
        names, ranges = [f"all {len(ranges)} inputs"], ranges[:1]
    rows = [[name, f"{low:.7g}", f"{high:.7g}"] for name, (low, high) in zip(names, ranges, strict=True)]
    return table(["", "from", "to"], rows)


def _outputs(export: dict[str, Any]) -> str:
    columns = (export["accuracy"][key] for key in ("low", "high", "error", "span"))
    rows = [
        [name, low, high, error, f"{100 * error / span:.2g}%"]
        for name, low, high, error, span in zip(_names(export, "output"), *columns, strict=True)
    ]
    return table(["", "lowest", "highest", "largest error", "of its span"], rows)
