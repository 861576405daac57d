"""What Python and the compiled loop say to each other: actions and statuses."""


class Action:
    """What a tape can ask for. Those of one instant share an entry, and happen in this order."""

    SAMPLE = 1  # read the sensors and open a row
    STEP = 2
    ACTUATE = 4
    LEARN = 8  # in place, from the sample that the step left
    ENQUEUE = 16  # that sample
    PUBLISH = 32  # the learner's weights
    TRAIN = 64  # the learner's copy of the weights, on the oldest batch, which leaves the queue


class Status:
    FINE = 0
    NEEDS_TAPE = 1
    STIFF = 2  # the explicit solver gave up, and left the state as it found it
    STALLED = 3
    RAISED = 4  # a plant in Python raised an exception
    BAD_STATE = 5
    BAD_OUTPUT = 6
    BAD_COMMAND = 7
