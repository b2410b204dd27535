//! The names by which inline code shows what it does.

/// Names that give an effect away. `a.b` is a `b` after an `a`, whatever joins them; `b(` is a
/// call of `b` that is no method; `"b` is a string, as for a module.
pub struct Signs {
    pub deletes: &'static [&'static str],
    pub starts_programs: &'static [&'static str],
    pub uses_network: &'static [&'static str],
    /// These count unless one variable is picked from them.
    pub environment: &'static [&'static str],
}

pub const PYTHON: Signs = Signs {
    deletes: &[
        "rmtree",
        "unlink",
        "rmdir",
        "removedirs",
        "os.remove",
        "remove(",
        "os.truncate",
        "send2trash",
    ],
    starts_programs: &[
        "subprocess",
        "os.system",
        "system(",
        "popen",
        "Popen",
        "pty.spawn",
        "pexpect",
        "execv",
        "execve",
        "execvp",
        "execl",
        "execlp",
        "spawnl",
        "spawnv",
        "posix_spawn",
        "create_subprocess_exec",
        "create_subprocess_shell",
        "os.kill",
        "killpg",
        "\"subprocess",
    ],
    uses_network: &[
        "urllib.request",
        "urlopen",
        "urlretrieve",
        "import.requests",
        "requests.get",
        "requests.post",
        "httpx",
        "aiohttp",
        "urllib3",
        "http.client",
        "http.server",
        "import.socket",
        "socket.socket",
        "create_connection",
        "smtplib",
        "ftplib",
        "paramiko",
        "boto3",
        "websockets",
        "psycopg",
        "psycopg2",
        "pymysql",
        "pymongo",
    ],
    environment: &["environ", "environb"],
};

pub const JAVASCRIPT: Signs = Signs {
    deletes: &[
        "rmSync",
        "unlinkSync",
        "rmdirSync",
        "unlink",
        "rmdir",
        "rm",
        "removeSync",
        "emptyDirSync",
        "truncateSync",
        "fs.remove",
        "Deno.remove",
        "rimraf",
        "\"rimraf",
    ],
    starts_programs: &[
        "\"child_process",
        "child_process",
        "execSync",
        "execFileSync",
        "spawnSync",
        "\"execa",
        "Bun.spawn",
        "Bun.$",
        "Deno.Command",
        "Deno.run",
        "process.kill",
    ],
    uses_network: &[
        "fetch(",
        "\"http",
        "\"https",
        "\"http2",
        "\"net",
        "\"tls",
        "\"dgram",
        "\"dns",
        "\"axios",
        "\"undici",
        "\"ws",
        "\"pg",
        "http.get",
        "https.get",
        "http.request",
        "https.request",
        "net.connect",
        "WebSocket",
        "Deno.connect",
        "Deno.serve",
        "Bun.serve",
    ],
    environment: &["process.env", "Deno.env", "Bun.env"],
};

pub const PERL: Signs = Signs {
    deletes: &["unlink", "rmdir", "rmtree", "remove_tree", "truncate"],
    starts_programs: &["system", "exec", "qx", "readpipe", "IPC", "kill", "\"-|", "\"|-"],
    uses_network: &["LWP", "HTTP.Tiny", "Socket", "Net.FTP", "Net.SMTP"],
    environment: &["%ENV"],
};

pub const RUBY: Signs = Signs {
    deletes: &[
        "rm",
        "rm_r",
        "rm_f",
        "rm_rf",
        "rmtree",
        "rmdir",
        "unlink",
        "remove_dir",
        "remove_entry",
        "File.delete",
        "Dir.delete",
        "File.truncate",
    ],
    starts_programs: &["system", "exec", "spawn", "popen", "Open3", "%x", "Process.kill"],
    uses_network: &[
        "Net.HTTP",
        "\"net/http",
        "\"open-uri",
        "URI.open",
        "TCPSocket",
        "TCPServer",
        "UDPSocket",
    ],
    environment: &["ENV"],
};

pub const PHP: Signs = Signs {
    deletes: &["unlink", "rmdir", "\"unlink"],
    starts_programs: &[
        "system(",
        "exec(",
        "shell_exec",
        "passthru",
        "popen",
        "proc_open",
        "pcntl_exec",
        "posix_kill",
    ],
    uses_network: &[
        "curl_init",
        "fsockopen",
        "stream_socket_client",
        "socket_connect",
        "mail(",
        "\"http://",
        "\"https://",
    ],
    environment: &["$_ENV", "$_SERVER", "getenv", "phpinfo"],
};

/// R, Julia, Lua, Elixir and the rest.
pub const OTHER: Signs = Signs {
    deletes: &[
        "unlink",
        "rm_rf",
        "rm_r",
        "File.rm",
        "os.remove",
        "file.remove",
        "dir_delete",
        "file_delete",
        "Base.rm",
        "deleteDir",
        "deleteDirectory",
        "deleteRecursively",
        "Files.delete",
    ],
    starts_programs: &[
        "os.execute",
        "io.popen",
        "system(",
        "system2(",
        "System.cmd",
        "System.shell",
    ],
    uses_network: &[],
    environment: &[],
};

/// In any language, what makes a deletion take a whole folder or every file that is found.
pub const SWEEPS: &[&str] = &[
    "rmtree",
    "remove_tree",
    "rm_r",
    "rm_rf",
    "remove_dir",
    "remove_entry",
    "dir_delete",
    "deleteDir",
    "deleteDirectory",
    "deleteRecursively",
    "rimraf",
    "emptyDirSync",
    "removeSync",
    "recursive",
    "glob",
    "rglob",
    "globSync",
    "walk",
    "listdir",
    "iterdir",
    "scandir",
    "readdirSync",
];

/// Calls that take a path and then its whole content.
pub const WRITES_FILE: &[&str] = &[
    "writeFileSync",
    "writeFile",
    "writeTextFile",
    "writeTextFileSync",
    "file_put_contents",
    "write",
];

/// What shows that the code works on data of its own making.
pub const SCRATCH: &[&str] = &[
    "tempfile",
    "mkdtemp",
    "mkdtempSync",
    "mktmpdir",
    "mktempdir",
    "tmpdir",
    "tempdir",
    "\":memory:",
];

/// Calls that empty a table, a database or a bucket.
pub const DROPS_DATA: &[&str] = &[
    "all.delete",
    "delete_all",
    "destroy_all",
    "drop_all",
    "drop_database",
    "drop_collection",
    "dropDatabase",
    "deleteMany",
    "delete_many",
    "delete_bucket",
    "flushall",
    "flushdb",
];

/// Calls that take SQL.
pub const RUNS_SQL: &[&str] =
    &["execute", "executescript", "exec", "query", "sql", "statement", "dbExecute"];
