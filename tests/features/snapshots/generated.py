"""Makes up a job's values, and expressions on them. The same seed gives the same ones."""

import random
import re

PRELUDE = """
import abc, argparse, collections, dataclasses, datetime, decimal, enum, json, math, pathlib, types, typing, warnings
import numpy as np, pandas as pd, torch
from torch import nn
warnings.simplefilter("ignore")
torch.set_num_threads(1)
torch.manual_seed(0)
Point = collections.namedtuple("Point", "x y")
Phase, Level = enum.Enum("Phase", "TRAIN EVAL"), enum.IntEnum("Level", "LOW HIGH")
class Span(typing.NamedTuple):
    x: int
    y: int
    def __contains__(self, place): return self.x <= place < self.y
    def count(self, step): return self.y - self.x
@dataclasses.dataclass
class Config:
    x: object
    y: object = 1
    kind = "plain"
    @property
    def depth(self): return 3
class Plain:
    limit = 7
    def __init__(self, x): self.x, self._y = x, 2
    def method(self): return 1
class Child(Plain, abc.ABC):
    limit = [8]
class Slotted:
    __slots__ = ("x", "y")
    def __init__(self, x): self.x = x
class Lazy(Plain):
    def __getattr__(self, name): return name.upper()
class Sly(Plain):
    def __getattribute__(self, name): return 5 if name == "x" else object.__getattribute__(self, name)
class Shadowed:
    def __init__(self, x): vars(self)["x"] = x
    x = property(lambda self: "other")
class Equal(Plain):
    def __eq__(self, other): return True
    def __bool__(self): return False
class Headers(dict):
    def __contains__(self, key): return True
    def __missing__(self, key): return 0
class Doubled(list):
    def __getitem__(self, key): return "doubled"
    def __iter__(self): return iter([0])
class Steps(list): pass
class Table(dict): pass
class Loud(str):
    def upper(self): return "!"
    def __eq__(self, other): return False
    __hash__ = str.__hash__
class Meters(float):
    def __add__(self, other): return -1
class Wrapper(collections.UserDict): pass
class Scaled(torch.Tensor):
    def sum(self): return 0
    def tolist(self): return []
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.x, self.y = nn.Linear(2, 2), nn.Sequential(nn.ReLU(), nn.Linear(2, 1, bias=False))
        self.tied = self.x
        self.register_buffer("mask", torch.ones(2), persistent=False)
def trained(model):
    sum(parameter.sum() for parameter in model.parameters()).backward()
    return model
"""
SCALARS = """
    0; 1; -3; 2**70; 0.5; -0.0; math.nan; math.inf; 1 + 2j; None; True; 'a'; 'b'; ''
    'é\\n'; b'ab'; np.float32(0.1); np.int8(100)
    np.bool_(True); np.str_('a'); Phase.EVAL; Level.HIGH; Meters(2); Loud('a'); decimal.Decimal('1.10'); range(2, 9, 3)
    pathlib.Path('/data/a.txt'); datetime.datetime(2020, 1, 2, 3); datetime.timedelta(1, 5); slice(1, 3); torch.float16
    torch.device('cpu'); np.dtype('float32'); np.datetime64('2020-01-02'); torch.Size([2, 3]); torch.strided
    pd.NA; pd.NaT; pd.Timestamp('2020-01-02', tz='Asia/Tokyo'); pd.Timedelta(3, 's'); torch.relu; nn.functional.relu
    torch.Size; torch.channels_last; torch.ones(2, device='meta'); Point; Config; len; int
"""
LARGE = "list(range(30_000)); 'ab' * 60_000; dict.fromkeys(range(12_000), 1); set(range(12_000)); bytes(120_000)"
SEQUENCES = "list({}); tuple({}); collections.deque({}); collections.deque({}, 3); Steps({}); Doubled({})"
MAPPINGS = """
    dict({}); collections.OrderedDict({}); collections.defaultdict(list, {}); collections.defaultdict(lambda: 1, {})
    Headers({}); Table({}); Wrapper({}); collections.Counter('aab')
"""
SETS = "set('abcde'); frozenset('abc'); {8, 1, 16, 0}; set(); bytearray(b'ab'); 'a b a'"
OBJECTS = """
    Point({}, 2); Span(1, 4); Config({}); Plain({}); Child({}); Slotted({}); Lazy({}); Sly({}); Shadowed({}); Equal({})
    types.SimpleNamespace(x={}); argparse.Namespace(x={}, y=2); ValueError({}); KeyError('x'); OSError(2, 'gone', 'f')
"""
VIEWS = "{}; {}; {}.T; {}[:, ::2]; {}[1]; {}[0, 0]; {}[:0]; {}[:1]"
NUMPY_TYPES = "float32; float64; float16; int64; int8; uint8; bool; complex64; >f4; U3; object; datetime64[s]"
TORCH_TYPES = "float32; float32; float64; float16; bfloat16; int64; int64; int8; uint8; bool; complex64"
TENSORS = """
    {}; {}; {}; {}; {}.expand(2, *{}.shape); nn.Parameter({}.float()); {}.float().requires_grad_() * 2
    {}.as_subclass(Scaled); trained(nn.Linear(2, 2)).weight
"""
MODULES = "Net(); trained(Net()); nn.Linear(2, 2); nn.Sequential(nn.ReLU(), Net()); nn.ModuleDict({'a': nn.ReLU()})"
COLUMNS = """
    [1, 2, 3]; [0.5, math.nan, 2]; ['a', None, 'c']; pd.array([1, None, 3]); pd.Categorical(list('aba'), ordered=True)
    [True, False, True]; pd.date_range('2020-01-01', periods=3, tz='Europe/Oslo'); pd.array(['a', None, 'b'], 'string')
    np.array([[1], 'a', None], object); [Plain(1), Equal(2), 3]; pd.period_range('2020', periods=3, freq='M')
    np.arange(3, dtype='float32'); pd.to_timedelta([1, 2, 3], 's'); [pd.NA, 1, 'a']
"""
INDEXES = """
    None; [10, 20, 30]; [2, 0, 1]; list('xxy'); pd.date_range('2020-01-01', periods=3, name='day')
    pd.MultiIndex.from_tuples([('a', 1), ('a', 2), ('b', 1)], names=['k', None]); range(6, 0, -2)
"""

# What can be asked of each family of values. `@` is the value; the word before it is the family of the answer.
STEPS = {
    "any": """
        any torch.is_tensor(@); any torch.isnan(@); any torch.ones(1) + @; any pd.isna(@); any @ is pd.NA
        any np.ndim(@)
        any @ == torch.strided; any @ is torch.relu; any @ == nn.functional.relu; any isinstance(@, nn.Parameter)
        any @; any len(@); any bool(@); any type(@).__name__; any type(@) is list; any @.__class__.__name__; any str(@)
        any isinstance(@, (list, dict)); any isinstance(@, Plain); any isinstance(@, (int, float, str)); any @ == OTHER
        any isinstance(@, collections.abc.Iterable); any isinstance(@, collections.abc.Mapping); any @ != OTHER
        any isinstance(@, torch.Tensor); any isinstance(@, np.ndarray); any isinstance(@, nn.Module); any callable(@)
        any hasattr(@, 'x'); any hasattr(@, '__len__'); any getattr(@, 'y', 0); any @ is None; any @ is OTHER; any @[0]
        any [item for item in @]; any 1 in @; any @ in [1, 'a', None]; any @ + 1
        any format(@); any json.dumps(@); any -@
        any @.shape; any @ < 1; any float(@); any {@: 1}[@]; any @.name; any @.upper(); any type(@) == type(OTHER)
    """,
    "sequence": """
        any @[0]; any @[-1]; any @[7]; sequence @[1:]; sequence @[::-1]; sequence list(@); any len(@); any 'a' in @
        any @.count(1); any @.maxlen; sequence @ + @; sequence @ * 2; any sum(@); any max(@); sequence sorted(@)
        any @ == list(@); sequence list(reversed(@)); any @.index(1); any 29_999 in @; any @[10_000]; any next(iter(@))
    """,
    "mapping": """
        any @['a']; any @.get('a'); any @.get('z', 0); any 'z' in @; any 'a' in @; sequence list(@); any @.keys()
        sequence list(@.values()); sequence list(@.items()); mapping dict(@); mapping {**@}; any @.a; any len(@.keys())
        any @.most_common(1); any @ == dict(@); mapping (@ | {'b': 2})
        any @.copy()['z']; any @.default_factory; any @[5]
    """,
    "object": """
        any @.x; any @.x; any @.y; any @._y; any @.z; any @.limit; any @.kind; any @.depth; any @.method(); any @.args
        mapping vars(@); mapping @._asdict(); any @.errno; any hasattr(@, 'method'); any hasattr(@, 'z'); any @.__doc__
        any type(@).limit; any @ == (1, 4); any tuple(@); any @.__cause__; any type(@).__mro__[1].__name__
    """,
    "array": """
        array @[0]; array @[-1]; array @[1:]; array @[::-1]; array @[..., 0]; array @[None]; array @[9]; array @.T
        array @.sum(); array @.mean(); array @.std(); array @.max(); array @.min(); array @.argmax(); array (@ > 0)
        array (@ == 1); array (@ / 3); array (@ * 0.1); array (@ + 100); array abs(@)
        array @.reshape(-1); any @.tolist()
        any @.item(); any @.dtype; any @.shape; any @.ndim; array @.any(); array @.all()
        any @.nonzero(); any @.itemsize
        array @[@ > 0]; array @.cumsum(0); array @.argsort(); any @.size
        array (@ <= 127); array (@ != -100); any len(@)
    """,
    "numpy": """
        any @.strides; any @.flags.c_contiguous; any @.flags.owndata; array @.ravel('K')
        any @.base is None; any @.nbytes
        array np.isnan(@); array np.linalg.norm(@); array @.astype('int8'); array @.view('uint8')
    """,
    "tensor": """
        tensor @.isnan(); tensor @.isinf(); any @.isfinite().all().item()
        tensor @.norm(); tensor @.view(-1); any @.stride()
        any @.is_contiguous(); any @.requires_grad; any @.is_leaf; tensor @.grad; any @.grad_fn is None; any @.device
        any @.device == 'cpu'; any @.device.type; array @.numpy(); tensor @.detach(); tensor @.float(); any @.size(0)
        any @.numel(); any @.shape[1:]; any @.dtype == torch.float32; tensor torch.softmax(@, 0); tensor @.sum(dim=0)
        any @._base is None; any @.storage_offset(); any @.max(0); any str(@.dtype); any @.shape == (2, 3); any @.dim()
        any @.shape + (1,); any @.sum().item(); any @[0].tolist(); any (@ > 0).sum().item(); any @.max().item()
    """,
    "module": """
        module @.x; module @.y; module @[0]; module @[-1]; module @['a']; any len(@); tensor @.weight; tensor @.bias
        any @.training; any [name for name, _ in @.named_parameters()]; any [name for name, _ in @.named_modules()]
        any list(@.state_dict()); any len(list(@.parameters())); any [name for name, _ in @.named_children()]; any @.z
        any isinstance(@, nn.Linear); any type(@) is nn.Linear
        any [name for name, _ in @.named_buffers()]; any @._modules
        any @.in_features; any hasattr(@, 'weight')
        any sum(parameter.numel() for parameter in @.parameters()); any len(list(@))
    """,
    "table": """
        table @['a']; table @.b; table @.iloc[1:]; table @.head(2); any @.iloc[0]
        any @.shape; any @.dtypes; any @.index
        any @.columns; any @.loc[10]; any @[0]; table @.isna(); any @.sum(); any 'a' in @; array @.values; any @.dtype
        any @.to_dict(); table @.describe(); any @.name; any @['a'].values.tolist()
        table @.sort_index(); table (@ == 1)
    """,
}
# The wider family whose steps also apply to a family.
WIDER_FAMILY = {"numpy": "array", "tensor": "array"}


def choices(text):
    return [choice.strip() for line in text.splitlines() for choice in line.split(";") if choice.strip()]


class Maker:
    def __init__(self, seed, most_large):
        self.large_left = most_large
        self.random = random.Random(seed)

    def pick(self, text):
        return self.random.choice(choices(text))

    def numbers(self):
        pool = [*choices("0; 1; 2; -1; 3; 100; 256; 0.1; -2.5; 1e-3"), self.pick("0; -0.0; math.nan; -math.inf")]
        rows = [f"[{', '.join(self.random.choice(pool) for _ in range(3))}]" for _ in range(2)]
        return f"[{', '.join(rows)}]"

    def value(self, depth=0):
        """Make up a value. Returns its family, and the source that makes it."""
        family = self.pick("any; any; sequence; mapping; object; numpy; tensor; tensor; module; table; set; large")
        if family == "large" and not depth:
            self.large_left -= 1
        if (
            (family == "large" and self.large_left < 0)
            or depth > 1
            or family == "any"
            or (depth and family in ("large", "table"))
        ):
            return "any", self.pick(SCALARS)
        if family in ("set", "large"):
            return self.pick("sequence; mapping"), self.pick(SETS if family == "set" else LARGE)
        parts = [self.value(depth + 1)[1] for _ in range(self.random.randrange(4))]
        if family == "sequence":
            return family, self.pick(SEQUENCES).format(f"[{', '.join(parts)}]")
        if family == "mapping":
            return family, self.pick(MAPPINGS).format(f"zip({self.pick(KEYS)}, [{', '.join(parts)}])")
        if family == "object":
            return family, self.pick(OBJECTS).format(self.value(depth + 1)[1])
        if family == "numpy":
            kind = self.pick(NUMPY_TYPES)
            return family, self.pick(VIEWS + "; {}[::-1]").format(f"np.array({self.numbers()}).astype({kind!r})")
        if family == "tensor":
            tensor = self.pick(VIEWS).format(f"torch.tensor({self.numbers()}).to(torch.{self.pick(TORCH_TYPES)})")
            return family, self.pick(TENSORS).replace("{}", tensor)
        if family == "module":
            return family, self.pick(MODULES)
        first, second, index = self.pick(COLUMNS), self.pick(COLUMNS), self.pick(INDEXES)
        table = f"pd.DataFrame({{'a': {first}, 'b': {second}}}, index={index})"
        return family, self.pick("{}; {}; {}['a']; {}.index").format(table)

    def expression(self, name, family, others):
        for _ in range(self.random.choice((1, 1, 2, 2, 3))):
            wider = WIDER_FAMILY.get(family, family)
            asked = self.random.choice([family, family, wider, wider, "any"])
            answer, _, step = self.pick(STEPS[asked]).partition(" ")
            if WIDER_FAMILY.get(family) != answer:
                family = answer
            operand = name if name.isalnum() else f"({name})"
            name = step.replace("@", operand).replace("OTHER", self.random.choice(others))
        return name


KEYS = "'abc'; 'abc'; ['a', 5, (1, 2)]; [Plain(1), Phase.EVAL, 'a']; [Loud('a'), torch.ones(1), math.nan]"


def job(seed, *, values, large, expressions_per_value):
    """The source of a job that saves `made.snapshot`, and writes to `answers.json` what each expression gives."""
    maker = Maker(seed, large)
    made = {f"v{number}": maker.value() for number in range(values)}
    names = list(made)
    asked = [
        maker.expression(name, made[name][0], [name, *maker.random.sample(names, 2)])
        for name in made
        for _ in range(expressions_per_value)
    ]
    # Asking a defaultdict for a key would change what later expressions see.
    changing = [name for name, (_, source) in made.items() if "defaultdict" in source]
    subscripted = {text for text in asked if "[" in text.replace("copy()[", "")}
    asked = [text for text in asked if not (text in subscripted and set(re.findall(r"v\d+", text)) & set(changing))]
    ballast = [f"ballast{number} = list(range(30_000))" for number in range(large // 10)]
    lines = [PRELUDE, *ballast, *(f"{name} = {source}" for name, (_, source) in made.items())]
    return "\n".join([*lines, ANSWERING]), list(dict.fromkeys(asked))


ANSWERING = """
import traceback
__import__("raydbg").snapshot("made.snapshot")
def answer(expression):
    try:
        return repr(eval(expression))
    except Exception as error:
        return "*** " + traceback.format_exception_only(type(error), error)[-1].strip()
json.dump({expression: answer(expression) for expression in json.load(open("asked.json"))}, open("answers.json", "w"))
"""
