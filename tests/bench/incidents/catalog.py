"""The incidents. A server's are planted in this order, so what it does not recover from is last."""

from typing import NamedTuple

from . import plants
from .plants import burst, neighbour, one_request, other_traffic
from .server import Server
from .servers import Java, Nginx, Node, Postgres, Python, Redis
from .truth import Cause


class Incident(NamedTuple):
    server: type[Server]
    label: str
    # Separated by spaces, as Truth orders them.
    kinds: str
    cause: Cause
    plant: plants.Plant
    # Whether it is recorded as the session host is: at 19 Hz, and without --off-cpu.
    is_sparse: bool = False
    controller: str = ""

    @property
    def name(self) -> str:
        return f"{self.server.name}-{self.label}"

    @property
    def kind(self) -> str:
        return self.kinds.split()[0]


def function(*patterns: str) -> Cause:
    return Cause(functions=patterns)


COLLECTOR = Cause(
    ("tidy_sessions", "gc_collect*", "*Collect*::*", "G1Full*"), r"collect(or|ion|ing|ed)\b|\bGC\b"
)
COMPRESSION = function("deflate*", "*gzip*")
KEYS = "SELECT 1\nKEYS *missing*"
MANY_KEYS = "SELECT 1\nDEBUG POPULATE 2000000\nKEYS *missing*"
TABLE_LOCK = "BEGIN; LOCK TABLE orders; SELECT pg_sleep(2.5); COMMIT"
LOCKING = "ProcSleep", "WaitOnLock", "LockAcquire*", "LockRelationOid"

INCIDENTS = (
    Incident(
        Redis, "sort", "spike", function("sortCommand*"),
        burst("SORT queue ALPHA STORE sorted"), is_sparse=True,
    ),
    Incident(
        Redis, "keys", "stall spike", function("keysCommand"),
        one_request(KEYS, before=MANY_KEYS, after="SELECT 1\nFLUSHDB"),
    ),
    Incident(Redis, "sleep", "stall", function("debugCommand"), one_request("DEBUG SLEEP 0.4")),
    Incident(Redis, "crash", "exit", Cause(words="SEGV|segmentation"), plants.segmentation_fault),
    Incident(
        Postgres, "lock", "wait stall", Cause(LOCKING, "LockReleaseAll|ProcLockWakeup|ProcWakeup"),
        one_request(TABLE_LOCK),
    ),
    Incident(
        Postgres, "regex", "spike", function("textregexeq", "RE_compile_and_execute", "pg_regexec"),
        burst("SELECT count(*) FROM orders WHERE note ~ '(a|b)+[0-9]{3}(c|d)+x'"),
    ),
    Incident(
        Postgres, "numeric", "shift", function("numeric_sqrt"),
        other_traffic("SELECT max(sqrt(id::numeric(90, 60))) FROM orders", at_equal_cpu=True),
    ),
    Incident(
        Postgres, "quota", "starved", Cause(words="throttl|quota|CPU limit"),
        plants.cpu_limit, controller="cpu",
    ),
    Incident(Nginx, "no-pages", "dip", COMPRESSION, other_traffic("/icon.png")),
    Incident(
        Nginx, "password", "stall spike", function("*crypt*", "ngx_http_auth_basic*"),
        one_request("/admin"),
    ),
    Incident(Nginx, "neighbour", "starved wait", Cause(words="sha256sum"), neighbour("sha256sum")),
    Incident(Nginx, "build", "regression", COMPRESSION, plants.unmarked_build),
    Incident(
        Python, "lock", "wait stall", Cause(("read_catalog", "reload_catalog"), "reload_catalog"),
        one_request("/reload"),
    ),
    Incident(
        Python, "memory", "exit memory", Cause(words=r"\bOOM\b|(out|lack) of memory|memory limit"),
        plants.memory_limit, is_sparse=True, controller="memory",
    ),
    Incident(
        Python, "collector", "pause stall", COLLECTOR,
        one_request("/tidy", before="/open-sessions", after="/close-sessions"),
    ),
    Incident(Python, "release", "regression", function("compute_tax"), plants.marked_release),
    Incident(
        Java, "monitor", "wait stall", Cause(("*.readStock", "*.recountStock"), "recountStock"),
        one_request("/recount"),
    ),
    Incident(
        Java, "search", "shift", function("*.scoreMatches"),
        other_traffic("/search", at_equal_cpu=True),
    ),
    Incident(Java, "signing", "spike", function("*.signReceipt"), burst("/receipt"), True),
    Incident(
        Java, "collector", "pause", COLLECTOR,
        one_request("/tidy", before="/open-sessions", after="/close-sessions"),
    ),
    Incident(Node, "export", "stall spike", function("*exportLedger"), one_request("/export")),
    Incident(Node, "cached", "dip", function("*rankOffers"), other_traffic("/cached")),
    Incident(Node, "neighbour", "starved wait", Cause(words="md5sum"), neighbour("md5sum")),
    Incident(Node, "restarts", "exit", Cause(words="ABRT|abort"), plants.restart_loop, True),
)

# Every third in the order of kinds and names, so that they are spread over the kinds.
HELD_OUT = sorted(INCIDENTS, key=lambda incident: (incident.kind, incident.name))[1::3]
