"""What a loop tells its firmware."""

from enum import IntEnum


class Status(IntEnum):
    DRIVING = 0  # the law drives
    STANDBY = 1  # the PID drives, because the law has nothing to add, has not learned enough or is locked out
    SHADOW = 2
    LARGE_ERROR = 3  # fallen back to the PID
    OSCILLATION = 4  # likewise
    BAD_SENSOR = 5  # the safe command, until there is a good reading
    NO_RESPONSE = 6  # the safe command, until the controller is initialised again

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")
