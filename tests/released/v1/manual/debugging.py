import nncontrol
from nncontrol.simulation import assembly

scenario = nncontrol.load("maglev", {"controller.kind": "learner.py:Learner"})
unit = assembly.control_unit(scenario, assembly.converters(scenario, counts=True))
unit.setpoint, unit.measured = 2600, 2550
unit.step()
print(unit.command, unit.law[0].pid.integral)
