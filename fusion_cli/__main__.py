"""`python -m fusion_cli`, equivalent to `fusion`."""

from fusion_cli.main import main

raise SystemExit(main())
