"""The base class of readers for formats with typed columns. Kinds are inferred as for a DataFrame."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import pandas as pd

from imputers.data.dataframe import FrameSource
from imputers.io.file_source import FileSource


class TypedFileSource(FileSource, FrameSource):
    infers_keys_from_names = True

    @abstractmethod
    def load_frame(self) -> pd.DataFrame:
        """Parse the file's bytes."""

    @cached_property
    def original(self) -> pd.DataFrame:
        frame = self.load_frame()
        self.validate_shape(*frame.shape)
        return frame

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached frame, which a worker can load again from the bytes."""
        return {name: value for name, value in vars(self).items() if name != "original"}
