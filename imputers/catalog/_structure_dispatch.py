"""The method to which `auto` hands a table whose rows are not independent."""

from collections.abc import Mapping

from imputers.catalog import create_method
from imputers.data.structure import DesignType
from imputers.method import Block, Method

METHOD_NAME_BY_DESIGN = {
    DesignType.CLUSTERS: "multilevel",
    DesignType.COMMON_SCHEDULE: "multilevel",
    DesignType.IRREGULAR_VISITS: "multilevel",
    DesignType.STACKED_SERIES: "multilevel",
}


def select_structure_methods(block: Block) -> Mapping[int, Method]:
    """Return the method of each target, or nothing if the design needs no method of its own."""
    method_name = METHOD_NAME_BY_DESIGN.get(block.structure.design)
    return dict.fromkeys(block.targets.tolist(), create_method(method_name)) if method_name else {}
