"""The names and forms by which a credential is known. docs/snapshots.md says how far they go.

The prefixes of keys, and the words that name one, are facts from gitleaks' rule set and from the services' own pages.
Every pattern has bounded repeats and is tried only where a plain search has found its start, so a scan is linear.
"""

from __future__ import annotations

import re
from functools import lru_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    Span = tuple[int, int]

# In the text that stands for a container: what lies between the items of a list, and between any others.
MASK = "<credential>"
NEXT_ITEM, UNRELATED = "\0", "\1"

# What a name says of its value. Under the last two, ML jobs also have harmless tokens and keys.
ANY_VALUE, ANY_TEXT, IF_NO_WORD, IF_RANDOM = "any value", "any text", "if no word", "if random"

_STEMS = ("pass", "pw", "secret", "token", "key", "auth", "cred", "cookie", "sig", "sess", "_pat", "login")
_ENDINGS = r"(_(b64|base64|base|bytes|hash|header|json|pem|prod|dev|test|str|string|value|\d+))*$"
_NAMES = {
    "": (
        r"(^|_)([be]os|pad|unk|sep|cls|mask|special|start|end|stop|first|last|next|prev|cur|current|target|image)_token"
        r"|(^|_)(sample|scene|instance|annotation|pose|sensor|log|page|data)_token"
        r"|(^|_)(cache|sort|primary|partition|group|hash|row|object|s3|state|rng|prng|public|idempotency)_keys?"
    ),
    ANY_VALUE: (
        r"(password|passwd|passphrase|secret|credential|(^|_)(cred|authorization|auth|cookie)"
        r"|(api|access|private|secret|account|signing|encryption|auth|subscription)_?key)s?"
    ),
    ANY_TEXT: (
        r"(^|_)(hub|hf|auth|access|api|refresh|bearer|session|security|secret|private|git\w*|gh|slack|wandb|bot|csrf"
        r"|sas|vault|oauth)_?token|(^|_)(pw|pwd)"
        r"|(db|user|admin|root|smtp|sql|pg|postgres|redis|mongo|ftp|ssh|proxy|mail|auth|database|default)_?pass"
        r"|account_key_\w*"  # Spark's settings for Azure end in the account's name.
    ),
    IF_NO_WORD: r"token|(^|_)pass",
    IF_RANDOM: r"key|\w_keys|(^|_)(pat|sig|signature)|sess(ion)?id",
}
_NO_WORD = r"(?=.*\d)(?=.*[A-Za-z])\S{8,}|[\w+/=.:-]{24,}"
_RANDOM = r"(?=\D*\d)(?=.*[A-Za-z]).*([A-Za-z0-9+/%]{16}|[0-9a-f]{4}-[0-9a-f]{12}|[a-z][A-Z0-9][a-z][A-Z])"

# Keys that start so are known by that alone.
_PREFIXES = """
    AGE-SECRET-KEY- AIza AKCp GOCSPX- HRKU- PMAK- api_org_ bedrock-api-key- dckr_pat_ doo_v1_ dop_v1_ dor_v1_ dp.pt.
    eyJrIjoi github_pat_ gho_ ghp_ ghr_ ghs_ ghu_ glagent- glc_ glcbt- gldt- gloas- glpat- glptt- glrt- glsa_ hvb. hvs.
    hooks.slack.com/ lin_api_ nvapi- ops_eyJ pscale_ pypi-Ag rk_live_ rk_test_ rubygems_ sha256~ shpat_ shpss_ sk-ant-
    sk-proj- sk-svcacct- sk_live_ sk_prod_ sk_test_ sntrys_ sntryu_ sq0atp- wandb_v1_ xapp- xkeysib- xoxa- xoxb- xoxe-
    xoxp- xoxr- xoxs- ya29. /api/webhooks/ .webhook.office.com/
""".split()  # noqa: SIM905
_AFTER_PREFIX = r"[\w+/=.~@-]{10,4000}"
# Ordinary names start with these too, so what follows must fit.
_LONG_RUN = r"(?:[a-z0-9]{1,4}-){0,2}[A-Za-z0-9]{20}[\w+/=.-]{0,4000}"
_FORMS = {
    **dict.fromkeys(("ABSK", "dapi", "gsk_", "hf_", "npm_", "ntn_", "pnu_", "pplx-", "pul-", "r8_"), _LONG_RUN),
    **dict.fromkeys(("sk-", "xai-", "LTAI"), _LONG_RUN),
    **dict.fromkeys(("AKIA", "ASIA", "ABIA", "ACCA"), r"[0-9A-Z]{16}(?![A-Za-z0-9])"),
    **dict.fromkeys(("Bearer ", "bearer "), r"(?=[\w.~+/=-]{0,100}[\dA-Z])[\w.~+/=-]{16,4000}"),
    "SG.": r"[\w-]{22}\.[\w-]{43}",
    "eyJ": r"[\w-]{8,500}\.eyJ[\w.-]{8,8000}",
    "-----BEGIN": r"[A-Z0-9 ]{0,40}PRIVATE KEY[A-Z ]{0,10}-----(?:[^-\x01]|-(?!----)){0,10000}",
    **dict.fromkeys(_PREFIXES, _AFTER_PREFIX),
}
_END_OF_WORDS = (
    "sk-",
    "pul-",
    "dapi",
    "eyJ",
    "ASIA",
    "ABIA",
    "ACCA",
    "ABSK",
    "LTAI",
    "xapp-",
    "hvs.",
)  # As in "task-".
# In these, only the first group that has matched is the credential.
_ARGUMENTS = r"[^\n\x01]{0,300}?[ \x00]"
_WORD = r"""["']?(?![-${<])([^\s"'\x00\x01]{3,300})"""
_SURROUNDINGS = {
    "://": (
        r"(?=[^\s@]{0,500}@)(?:[^\s/:@\x00\x01]{0,200}:(?!\d{1,5}/|[${<%*])([^\s@\x00\x01]{1,300}(?:@[^\s/@\x00\x01]{1,100}(?=@))?)@"
        r"|(?=[\w.%-]{0,200}\d)(?=[\w.%-]{0,50}[A-Za-z0-9]{16})([\w.%-]{16,200})@)"
    ),
    "curl": rf"""{_ARGUMENTS}(?:-u|-U|--user|--proxy-user)[ =\x00]?["']?[^\s:\x00\x01]{{0,100}}:{_WORD}""",
    **dict.fromkeys(("mysql", "mariadb"), rf"{_ARGUMENTS}-p{_WORD}"),
    **dict.fromkeys(("sshpass", "mongo", "docker login", "docker\0login"), rf"{_ARGUMENTS}-p[ \x00]?{_WORD}"),
    "redis-cli": rf"{_ARGUMENTS}-a[ \x00]{_WORD}",
    **dict.fromkeys(("wandb login", "wandb\0login"), r"[^\n\x01]{0,60}?[ \x00]([\w-]{20,200})"),
}

# What may stand between a name and its value. After `loose`, the value must not be an ordinary word.
_SEPARATOR = r"""(?x)
    \\?["']?,?\s{1,40}\\?["']?value\\?["']?\ ?[:=]\ ?                             # name: X, value: Y
  | (?:\\?["'])?\]?(?::\ ?str)?[ \t]{0,40}(?::=|=>|==|[:=>])[ \t]{0,80}(?P<pair>[(\[]\ ?["'][^"'\n]{0,100}["'],\ ?)?
  | (?P<call>\(["'][^"'\n]{0,100}["'],\ ?)                                        # auth("user", Y)
  | (?P<listed>["'],\s{0,40}(?:[^()]{0,80}default\ ?=\ ?)?)(?=[rb]?["'])          # getenv("X", Y)
  | (?P<loose>(?:\ (?:is|was|provided|given))?:?[ \t\x00]{1,40})
"""
_VALUE = r"""(?x)
    [rbuf]{0,2}(?:\"{3}|\\?")([^"\n\x00\x01]{1,500}) | [rbuf]{0,2}(?:'{3}|')([^'\n\x00\x01]{1,500})
  | ([^\s&;,"'<>(){}\[\]\x00\x01]{4,500})
"""
_HEADER_VALUE = r"""[^"'\r\n\x00\x01]{4,4000}"""
_PLACEHOLDER = r"(?i)(\w+ )?([${<*]|%[s(])|(none|null|true|false|basic|bearer|token) ?$"


def may_name_one(text: str) -> bool:
    lower = text.lower()
    return any(stem in lower for stem in _STEMS)


@lru_cache(maxsize=4096)
def meaning_of(name: str) -> str:
    """What a name says of its value: ANY_VALUE, ANY_TEXT, IF_NO_WORD, IF_RANDOM, or "" for nothing."""
    if " " in name or not may_name_one(name):
        return ""
    words = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")
    return next((meaning for meaning, names in _NAMES.items() if re.search(f"({names}){_ENDINGS}", words)), "")


def fits(meaning: str, text: str) -> bool:
    """Whether this text is a credential, under a name with that meaning."""
    if meaning == IF_NO_WORD:
        return re.fullmatch(r"[\w+/=.:%!@#~-]+", text) is not None and re.fullmatch(_NO_WORD, text[:500]) is not None
    if meaning == IF_RANDOM:
        return re.match(_RANDOM, text[:100]) is not None and re.fullmatch(r"[\w+/=%-]{20,}", text) is not None
    is_folder = meaning == ANY_TEXT and text.startswith("/")  # As in PWD.
    return bool(meaning and text) and not is_folder


def spans_in(text: str, *, is_source: bool = False) -> Iterator[Span]:
    """Where the credentials are, in no order. In source, a value with no quotes is usually an expression."""
    for table in (_FORMS, _SURROUNDINGS):
        for start in filter(text.__contains__, table):
            yield from _after(start, re.compile(table[start]), text)
    lower = text.lower() if text.isascii() else text.encode("ascii", "replace").decode().lower()
    for stem in filter(lower.__contains__, _STEMS):
        position = lower.find(stem)
        while position >= 0:
            first, end = _name_around(text, position)
            if (span := _value_after(text, first, end, is_source=is_source)) is not None:
                yield span
            position = lower.find(stem, end if span is None else span[1])


def _after(start: str, rest: re.Pattern[str], text: str) -> Iterator[Span]:
    position = text.find(start)
    while position >= 0:
        end = position + len(start)
        before = text[max(0, position - 2) : position]
        is_inside_a_word = start in _END_OF_WORDS and before[-1:].isalnum() and before != "\\n"
        if not is_inside_a_word and (found := rest.match(text, end)):
            yield found.span(found.lastindex) if found.lastindex else (position, found.end())
            end = found.end()
        position = text.find(start, end)


def _name_around(text: str, position: int) -> Span:
    before = re.match(r"[\w-]*", text[max(0, position - 60) : position][::-1])
    after = re.match(r"[\w-]*", text[position : position + 60])
    assert before and after
    return position - before.end(), position + after.end()


def _value_after(text: str, first: int, end: int, *, is_source: bool) -> Span | None:
    """The credential that follows the name between those two places, if it is the name of one."""
    name = text[first:end]
    meaning = meaning_of(name)
    if not (meaning or name == "login") or not (separator := re.compile(_SEPARATOR).match(text, end)):
        return None
    line = text[max(0, first - 300) : first].rpartition("\n")[2]
    is_option = name.startswith("-")
    is_netrc = name == "password" and " login " in f" {line}"
    if name == "login":
        meaning = ANY_TEXT if separator["call"] else ""
    elif separator["call"] and not name.lower().endswith("auth"):
        return None
    is_prose = name.islower() and name.isalpha() and not name.startswith("pass") and line[-2:-1].isalpha()
    is_loose = (
        separator["loose"]
        or (is_prose and line.endswith(" ") and separator[0] == ": ")
        or (separator["listed"] and line[-2:-1] != "(")
    )
    if is_loose and not (is_option or is_netrc) and meaning in (ANY_VALUE, ANY_TEXT):
        meaning = IF_NO_WORD
    if (value := re.compile(_VALUE).match(text, separator.end())) is None:
        return None
    group = value.lastindex or 0
    span, is_quoted = value.span(group), group < 3
    if is_source:
        open_quote = next((quote for quote in "\"'" if text[first - len(line) : value.start()].count(quote) % 2), "")
        if is_quoted and text[value.start()] == open_quote:  # That quote ends a string.
            return None
        is_code = not (is_quoted or open_quote or "#" in line)
        if is_code and not (value[group].isalnum() and fits(IF_NO_WORD, value[group])):
            return None
    is_header = name.lower().endswith(("authorization", "cookie")) and not is_loose
    if is_header and not is_quoted and (whole := re.compile(_HEADER_VALUE).match(text, span[0])):
        span = whole.span()
    found = text[span[0] : span[1]].rstrip("" if is_quoted else ".!?")
    return span if fits(meaning, found) and not re.match(_PLACEHOLDER, found) else None


def masked(text: str, spans: list[Span] | None = None) -> str:
    """The text with these spans masked, by default the credentials that it shows itself. Lines keep their numbers."""
    pieces, position = [], 0
    for start, end in sorted(spans_in(text) if spans is None else spans):
        if start >= position:
            pieces += [text[position:start], MASK]
        pieces.append("\n" * text.count("\n", max(start, position), end))
        position = max(position, end)
    return "".join([*pieces, text[position:]])
