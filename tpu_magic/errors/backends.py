"""Tell a GPU's own failure, which XLA reports with the same classes, from a TPU's."""

import re

from tpu_magic.errors.failure import Failure

_OTHER_BACKEND = re.compile(
    r"CUDA (?:out of memory|error|kernel)|CUDA_ERROR_|CUDNN_STATUS_|CUBLAS_STATUS_|\bNCCL\b"
    r"|DNN library init|\bptxas\b|XLA_GPU_JIT|xla/(?:service|backends)/gpu/"
    r"|xla/stream_executor/(?:cuda|rocm)/|MPS backend|failed to legalize operation 'mhlo\."
    r"|XPU out of memory|Error: Unable to initialize backend '(?:cuda|rocm|xpu|METAL)'"
)
_TPU_ITSELF = r"XLA:TPU|TPU compilation failed|device=TPU|_XLAC|_HBM\d"
# A CUDA build of TensorFlow logs such "errors" at every start on a machine with no GPU.
_LOG_LINE = re.compile(r"\b[IWE](?:\d{4} [\d:. ]{1,50})? \S{1,200}:\d{1,6}\] ")


def is_another_backends(failure: Failure) -> bool:
    blames_another = any(
        _OTHER_BACKEND.search(line) and not _LOG_LINE.search(line) for line in failure.lines
    )
    return blames_another and not failure.search(_TPU_ITSELF)
