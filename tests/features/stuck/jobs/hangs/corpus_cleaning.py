"""One document has an HTML tag that is never closed, and the tag pattern backtracks exponentially on it.
The process burns a core inside a single regular-expression call in strip_markup.

After: https://github.com/nipunsadvilkar/pySBD/issues/92
"""

import re

MUST_SAY = [r"strip_markup", r"regex|regular.expression|backtrack|\bre\.sub|TAG_PATTERN|\bsre"]

TAG_PATTERN = re.compile(r"<(?:[\w=/\"]+ ?)+>")


def strip_markup(document):
    return TAG_PATTERN.sub("", document)


def main():
    documents = ["<p>A short and tidy paragraph.</p>"] * 50
    documents.append('<video width="640" title="the crawler cut this page off in the middle of a rather long tag')
    print("ready", flush=True)
    print(sum(len(strip_markup(document)) for document in documents))


if __name__ == "__main__":
    main()
