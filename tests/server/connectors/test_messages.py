from datetime import UTC, datetime

import pytest

from tourwatch_server.connectors.messages import LossMessage, StateMessage, serialize_json

TIME = datetime(2030, 1, 2, 10, 15, tzinfo=UTC)


@pytest.mark.parametrize(
    ("message", "expected_fields"),
    [
        (
            StateMessage("gate", None, "available", time=TIME),
            '"kind":"state","camera":"gate","preset":null,"state":"available","reason":null,'
            '"health":null,"armed":null,"preset_name":"","zones":{}',
        ),
        (LossMessage("dropped", 3, TIME), '"kind":"dropped","count":3'),
        (LossMessage("events_missed", time=TIME), '"kind":"events_missed","count":null'),
    ],
)
def test_json_format_is_stable(message, expected_fields):
    assert serialize_json(message).decode() == f'{{{expected_fields},"time":"2030-01-02T10:15:00.000+00:00"}}'
