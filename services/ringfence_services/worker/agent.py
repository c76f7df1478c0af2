"""The entry point of the worker's child processes."""

import sys

from ringfence_services.logs import configure_logs
from ringfence_streams.agents.process import main

if __name__ == "__main__":
    configure_logs(sys.argv[1])
    main()
