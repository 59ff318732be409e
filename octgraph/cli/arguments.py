"""From a command line to Hydra: bare paths, `key=value` overrides and a few flags."""

import glob
import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from octgraph.config import MODEL_KEYS, Composer, hydra_session, quote
from octgraph.errors import InputError, SettingError, no_such_file, suggest
from octgraph.io.facts import STATED, parse_fact
from octgraph.io.manifest import column_name, require_paths

if TYPE_CHECKING:
    from octgraph.experiment.sweep import Launch

_OVERRIDE = re.compile(r"(\+{0,2}|~)[A-Za-z_][\w./@]*=.*|~[A-Za-z_][\w.]*", re.DOTALL)
_NUMBER_LIKE = re.compile(r"""('[^']*'|"[^"]*"|\([^)]*\))|(?<![^\[, ])[+\d][\d_.eE]*(?![^\], ])""")
"""A whole value or item that Hydra may read as a number; or, in group 1, text to pass over."""
_FLAGS = ("--multirun", "--config-dir", "--show-config", "--help")
_SCAN_FILE = re.compile(r"\.[A-Za-z]\w{1,3}(#\d+)?$")
"""The end of a name such as `eye.vol` or `eye.e2e#2`."""
_MOST_WORDS = 12
"""In a path that lost its quotes."""
_READ = ("data.manifest", "cv.file", "predictions", "landmarks", "scans")
"""Settings that name a file or a folder to read."""


@dataclass
class Arguments:
    """A command line, with its values made safe for Hydra's grammar."""

    overrides: list[str] = field(default_factory=list)
    config_dirs: list[Path] = field(default_factory=list)
    multirun: bool = False
    show_config: bool = False


def run(
    name: str,
    argv: Sequence[str],
    task: Callable[[DictConfig], int | None],
    *,
    text_keys: Collection[str] = ("output",),
    sweep: Callable[[DictConfig, Sequence[str], Collection[str], "Launch"], int] | None = None,
) -> int:
    """Call `task` with the settings that `argv` makes of `conf/<name>.yaml`; return its status.

    Bare arguments become `inputs`, and the values of `text_keys` are taken as typed. A single run
    is a plain call, in which Hydra writes nothing. `--multirun` calls `sweep` instead, with the
    first job's settings, the overrides, the keys that all jobs share, and a function that launches
    the jobs.
    """
    arguments = parse(argv, text_keys)
    if arguments.multirun and sweep is None:
        raise SettingError(f"{name} runs one set of settings, so it takes no --multirun.")
    with hydra_session(name, arguments.config_dirs) as hydra:
        composer = Composer(hydra, name)
        if arguments.multirun and sweep:
            overrides = composer.with_task(arguments.overrides)
            overrides = [composer.choose(override, sweep=True) for override in overrides]
            config, fixed = _check_sweep(composer, overrides)
            # Hydra first composes without the swept choices, so a model's settings may be absent.
            forced = {key for key in fixed if key.startswith(tuple(f"{k}." for k in MODEL_KEYS))}
            overrides = [f"++{o}" if o.partition("=")[0] in forced else o for o in overrides]
            fixed |= {f"++{key}" for key in forced}

            def launch(job: Callable[[DictConfig], None], more: Sequence[str]) -> None:
                hydra.multirun(name, job, [*overrides, *more, "hydra.mode=MULTIRUN"])

            if not arguments.show_config:
                _check_paths(name, config)
                return sweep(config, overrides, fixed, launch)
        else:
            config = composer.compose(arguments.overrides)
    if arguments.show_config:
        print(OmegaConf.to_yaml(config), end="")
        return 0
    _check_paths(name, config)
    return task(config) or 0


def _check_paths(name: str, config: DictConfig) -> None:
    """Refuse a missing file now, and not seconds later when the libraries are loaded."""
    inputs = list(config.inputs)
    _check_words(inputs, takes_output="output" in config)
    if name == "infer":  # A missing scan costs only its own row, but a stray word is a mistake.
        require_paths(inputs, any)
        inputs = [text for text in inputs if not _SCAN_FILE.search(text)]
    require_paths(filter(None, (*inputs, *(OmegaConf.select(config, key) for key in _READ))))


def _check_words(words: Sequence[str], *, takes_output: bool) -> None:
    """Explain the bare arguments that were never meant as paths to read."""
    for start, word in enumerate(words):
        if _exists(word):
            continue
        if word.startswith("="):
            raise SettingError("A setting is written KEY=VALUE, with no spaces around the =.")
        for end in range(start + 2, min(start + _MOST_WORDS, len(words)) + 1):
            if _exists(whole := " ".join(words[start:end])):
                raise SettingError(f'A name with spaces needs quotes: "{whole}"')
    *read, last = words or [""]
    is_stray = read and all(map(_exists, read)) and not (_exists(last) or _SCAN_FILE.search(last))
    if takes_output and is_stray:
        raise InputError(f"{no_such_file(Path(last))} To write there, give output={last}")


def _exists(typed: str) -> bool:
    return os.path.lexists(os.path.expanduser(typed))  # noqa: PTH111 (never raises)


def parse(argv: Sequence[str], text_keys: Collection[str] = ("output",)) -> Arguments:
    """Sort a command line into paths, overrides and flags. After `--`, everything is a path."""
    arguments, paths, words = Arguments(), list[str](), iter(argv)
    for word in words:
        if word == "--":
            paths.extend(words)
        elif word in ("-m", "--multirun"):
            arguments.multirun = True
        elif word == "--show-config":
            arguments.show_config = True
        elif word.partition("=")[0] in ("-cd", "--config-dir"):
            if not (folder := word.partition("=")[2] or next(words, "")):
                raise SettingError("--config-dir needs a folder.")
            arguments.config_dirs.append(Path(folder).expanduser())
        elif os.path.lexists(word) or not (word.startswith("-") or _OVERRIDE.fullmatch(word)):
            paths.extend(_matches(word))
        elif word.startswith("-"):
            setting = word.lstrip("-").partition("=")[0]
            setting = "output" if "output".startswith(setting) else setting
            hint = suggest(word, _FLAGS) or f" Settings are written {setting}=VALUE."
            raise SettingError(f"{word} is not an option.{hint}")
        else:
            arguments.overrides.append(_override(word, text_keys))
    if "" in paths:
        raise SettingError("An argument is empty, where a path should be.")
    if paths:
        arguments.overrides.append(f"inputs=[{','.join(map(quote, paths))}]")
    return arguments


def _matches(word: str) -> list[str]:
    """The files of a pattern that the shell left as it was, as Windows does; else the word."""
    if "*" not in word or _exists(word):
        return [word]
    pattern = glob.escape(os.path.expanduser(word)).replace("[*]", "*")  # noqa: PTH111
    return sorted(glob.glob(pattern)) or [word]  # noqa: PTH207 (it may be absolute)


def _override(word: str, text_keys: Collection[str]) -> str:
    head, equals, value = word.partition("=")
    key = head.lstrip("+")
    if key.startswith("scan."):
        return _scan_column(key.removeprefix("scan."), value)
    if key.startswith("select."):  # It takes any column of a manifest.
        head = f"++{key}"
        word = f"{head}={value}"
    if key in text_keys:
        if not value:
            raise SettingError(f"{key}= needs a value.")
        return f"{head}={quote(os.path.expanduser(value))}"  # noqa: PTH111 (keeps it as typed)
    if key == "trust" and not value.startswith("["):
        return f"{head}=[{value}]"
    if key in MODEL_KEYS or not equals:
        return word
    try:
        OverridesParser.create().parse_override(word)
    except HydraException as error:
        if value.startswith(("[", "{")) or re.match(r"\w+\(", value):
            raise SettingError(f"{word} cannot be parsed: {str(error).splitlines()[0]}") from None
        return f"{head}={quote(value)}"
    if key == "cv.test" or key.startswith("select."):  # Subject 1_2 is not 12, nor 1.10 1.1.
        return f"{head}={_NUMBER_LIKE.sub(_as_typed, value)}"
    return word


def _as_typed(match: re.Match[str]) -> str:
    return match[0] if match[1] or match[0].isdecimal() else quote(match[0])


def _scan_column(heading: str, value: str) -> str:
    """`scan.<column>=` is a manifest's cell, so it is text, and the column may be a new one."""
    column = column_name(heading)
    if column in STATED:
        parse_fact(column, value)
    elif column != "subject" and (hint := _mistyped_column(column)):
        raise SettingError(f"scan.{heading} is not a fact of a scan.{hint}")
    return f"++scan.{column}={quote(value)}"


def _mistyped_column(column: str) -> str:
    hint = suggest(column, ("subject", *STATED), cutoff=0.75)
    if not hint and ("spacing" in column or not column.isidentifier()):
        return f" The facts are {', '.join(STATED)}."
    return hint.replace("mean ", "mean scan.")


def _check_sweep(composer: Composer, overrides: Sequence[str]) -> tuple[DictConfig, set[str]]:
    """Compose each swept value once, so that a mistake stops the sweep before it starts.

    Returns the first job's settings, and the keys that are not swept.
    """
    choices, fixed = [], set()
    for text in overrides:
        override = OverridesParser.create(composer.hydra.config_loader).parse_override(text)
        if override.is_interval_sweep():  # Its sweeper picks the values.
            continue
        if override.is_sweep_override():
            key = override.get_key_element()
            choices.append([f"{key}={value}" for value in override.sweep_string_iterator()])
        else:
            choices.append([text])
            fixed.add(text.partition("=")[0])
    configs = [
        composer.compose([values[min(index, len(values) - 1)] for values in choices])
        for index in range(max(map(len, choices), default=1))
    ]
    return configs[0], fixed
