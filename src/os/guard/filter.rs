//! The seccomp program. `seccompiler` knows neither notifications nor a second calling convention.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};
use libc::{seccomp_data, sock_filter};

/// One way to make a system call.
pub struct Convention {
    /// The kernel's `AUDIT_ARCH_*` value.
    arch: u32,
    pub pointer_size: usize,
    execve: u32,
    pub execveat: u32,
    seccomp: u32,
}

const X32: u32 = 0x4000_0000;

/// Every convention of the kernels that [`IS_SUPPORTED`] admits.
const CONVENTIONS: &[Convention] = &[
    convention(0xC000_003E, 8, [59, 322, 317]), // x86-64
    convention(0xC000_003E, 4, [X32 | 520, X32 | 545, X32 | 317]), // x32
    convention(0x4000_0003, 4, [11, 358, 354]), // i386
    convention(0xC000_00B7, 8, [221, 281, 277]), // AArch64
    convention(0x4000_0028, 4, [11, 387, 383]), // Arm
];

pub const IS_SUPPORTED: bool =
    cfg!(all(any(target_arch = "x86_64", target_arch = "aarch64"), target_endian = "little"));

const fn convention(arch: u32, pointer_size: usize, numbers: [u32; 3]) -> Convention {
    let [execve, execveat, seccomp] = numbers;
    Convention { arch, pointer_size, execve, execveat, seccomp }
}

impl Convention {
    pub fn of_exec(call: &seccomp_data) -> Option<&'static Convention> {
        let number = call.nr as u32;
        (CONVENTIONS.iter())
            .find(|it| it.arch == call.arch && [it.execve, it.execveat].contains(&number))
    }
}

/// Notifies on exec. It also refuses a second listener, as the kernel does only while the first
/// lives: a process that outlived the guard could otherwise answer its own execs.
pub fn program() -> Vec<sock_filter> {
    let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let if_equal = |value, skip, else_skip| step(BPF_JMP | BPF_JEQ, value, skip, else_skip);
    let end = |action| step(BPF_RET, action, 0, 0);
    let new_listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32;
    let blocks = CONVENTIONS.iter().flat_map(|convention| {
        [
            load(std::mem::offset_of!(seccomp_data, arch)),
            if_equal(convention.arch, 0, 8),
            load(std::mem::offset_of!(seccomp_data, nr)),
            if_equal(convention.execve, 1, 0),
            if_equal(convention.execveat, 0, 1),
            end(libc::SECCOMP_RET_USER_NOTIF),
            if_equal(convention.seccomp, 0, 3),
            load(std::mem::offset_of!(seccomp_data, args) + size_of::<u64>()),
            step(BPF_JMP | BPF_JSET, new_listener, 0, 1),
            end(libc::SECCOMP_RET_ERRNO | libc::EBUSY as u32),
        ]
    });
    blocks.chain([end(libc::SECCOMP_RET_ALLOW)]).collect()
}
