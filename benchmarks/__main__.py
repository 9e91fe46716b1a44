"""Every benchmark, or the named ones: python -m benchmarks [PART…]"""

import subprocess
import sys
from pathlib import Path

from benchmarks import report, scale, ticket

PARTS = ("ticket", "scale", "background", "server", "dashboard", "gateway")
CHART = Path(__file__).parent.parent / "docs/images/benchmark.svg"

for part in sys.argv[1:] or PARTS:
    if part not in PARTS:
        sys.exit(f"There is no benchmark {part}. Choose from: {', '.join(PARTS)}")
    print(f"\n## {part}\n", flush=True)
    if part == "ticket":
        figures = ticket.measure()
        CHART.write_text(report.chart(figures))
        print(report.ticket_table(figures))
    elif part == "scale":
        print(report.scale_table(scale.measure()))
    else:
        subprocess.run([sys.executable, "-m", f"benchmarks.{part}"], check=True)
