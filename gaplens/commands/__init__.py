"""One module per subcommand, each with `add_arguments(parser)` and `run_command(args)`.

`options`, `inputs`, `output` and `terminal` hold what the subcommands share.
"""
