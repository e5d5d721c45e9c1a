# Cells in a live IPython shell, on the real runtime with no driver. The last cell asks for the
# report, which must treat the exception on screen as it would in a script.
#
# uses: toolkit no-driver python3-IPython
# env: IPYTHONDIR=.
#
# [failed-call]
# args: "minitorch.Tensor(2, 2).cuda()"
# stdout has: Found no NVIDIA driver
# stdout has: verdict=fault rules=['cuda-no-driver']
#
# [unrelated-error]
# args: "minitorch.Tensor(2, 3) @ minitorch.Tensor(2, 3)"
# stdout has: shapes cannot be multiplied
# stdout has: verdict=no_gpu_fault rules=[]
#
# [no-error]
# args: "minitorch.Tensor(2, 2)"
# stdout has: verdict=no_gpu_fault rules=[]
import sys

from IPython.core.interactiveshell import InteractiveShell

REPORT = """
report = gputrace.report()
print(f"verdict={report.verdict} rules={[each['rule'] for each in report.data['findings']]}")
"""

shell = InteractiveShell.instance(colors="NoColor")
for cell in ("import gputrace, minitorch", "minitorch.is_available()", sys.argv[1], REPORT):
    shell.run_cell(cell)
