import io

import numpy as np
import pandas as pd

import imputers
from gaplens.server.jobs.serialization import Channel


def test_table_can_cache_properties_while_it_is_being_sent():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 2)), columns=["a", "b"])
    table = imputers.as_table(frame)
    initial_attribute_count = len(vars(table))

    class PropertyReadingStream(io.BytesIO):
        def write(self, data):
            assert table.frame.shape == table.missing.shape
            return super().write(data)

    stream = PropertyReadingStream()
    Channel(io.BytesIO(), stream).send_call(table)

    assert len(vars(table)) > initial_attribute_count, "expected the table to cache a property"
    received_table, _ = Channel(io.BytesIO(stream.getvalue()), io.BytesIO()).receive_message()
    np.testing.assert_array_equal(received_table.values, table.values)
