"""The rule that lets learning run apart from the control step."""

from nncontrol.compiler.program import Program, TraceError


def check_ownership(program: Program) -> None:
    """Learning may run late, elsewhere or be interrupted, so it shares only the sample and the weights with step."""
    step_writes, learn_writes = program.accesses("step", "store"), program.accesses("learn", "store")
    for variable, line in step_writes.items():
        if variable.role == "weights":
            raise TraceError("only learn() may write weights", line)
    for variable, line in learn_writes.items():
        if variable.role == "sample":
            raise TraceError("only step() may write the sample", line)
    for variable, line in (program.accesses("learn", "load") | learn_writes).items():
        if variable.role == "state" and variable in step_writes:
            raise TraceError("learn() cannot use state that step() writes; declare it with sample()", line)
    for variable, line in program.accesses("step", "load").items():
        if variable.role == "state" and variable in learn_writes:
            raise TraceError("step() cannot read state that learn() writes; declare it with weights()", line)
