#!/usr/bin/env python
from slarconsole.cli import main

if __name__ == "__main__":
    main()
