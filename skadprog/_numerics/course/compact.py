"""A pipeline for numba that asks LLVM for compact code.

LLVM unrolls every loop as if it were long. Most of the filter's take one or two turns of `lanes`, so that
only makes them slower, and doubles the time to compile. numba has no option for it.
"""

import gc
from collections.abc import Callable
from typing import Any

from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering


class _ForSize(Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        self.builder.function.attributes.add("optsize")


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "skadprog_compact_lowering"
    lowering_class = _ForSize


class Compact(CompilerBase):
    def define_pipelines(self) -> list:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is NativeLowering else step, name) for step, name in pipeline.passes
        ]
        return [pipeline]

    def compile_extra(self, function: Callable) -> Any:
        """Without looking for garbage meanwhile: numba makes so many objects that this takes a second."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()
