"""The shell command and the Python script that reproduce an export from its recipe."""

import shlex

RECIPE_FILE_NAME = "recipe.json"


def build_shell_command(
    input_name: str,
    output_name: str,
    flags: bool = False,
    layout: str | None = None,
    fit_on: str | None = None,
) -> str:
    """Return the POSIX shell command that imputes `input_name`, with models fitted on `fit_on` if given."""
    arguments = ["gaplens", "impute", _escape_leading_dash(input_name), "--recipe", RECIPE_FILE_NAME]
    if fit_on:
        arguments += ["--fit-on", _escape_leading_dash(fit_on)]
    arguments += ["-o", _escape_leading_dash(output_name)]
    if flags:
        arguments.append("--flags")
    if layout:
        arguments += ["--layout", layout]
    return shlex.join(arguments)


def build_python_script(
    input_name: str,
    output_name: str,
    flags: bool = False,
    layout: str | None = None,
    fit_on: str | None = None,
) -> str:
    """Return the Python script that is equivalent to `build_shell_command`."""
    lines = [
        "from pathlib import Path",
        "",
        "import imputers",
        "",
        f"recipe = imputers.Recipe.from_json(Path({RECIPE_FILE_NAME!r}).read_bytes())",
        "detected_options = recipe.detected and recipe.detected.read",
    ]
    read_call = "imputers.read({!r}, options=recipe.read, detect=recipe.detect, inherit={})".format
    if fit_on:
        lines.append(f"training_table = {read_call(fit_on, 'detected_options')}")
        lines.append(f"table = {read_call(input_name, 'training_table.source.detected_options')}")
        lines.append("result = imputers.fit(training_table, recipe).fill(table, add_rows=True)")
    else:
        lines.append(f"table = {read_call(input_name, 'detected_options')}")
        lines.append("result = imputers.run(table, recipe)")
    write_arguments = ["result", repr(output_name)]
    if flags:
        write_arguments.append("flags=True")
    if layout:
        write_arguments.append(f"layout={layout!r}")
    lines.append(f"imputers.write({', '.join(write_arguments)})")
    return "\n".join(lines) + "\n"


def _escape_leading_dash(path: str) -> str:
    """Prevent a file name from being parsed as an option."""
    return f"./{path}" if path.startswith("-") else path
