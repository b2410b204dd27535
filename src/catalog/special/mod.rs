//! Tools that data cannot describe.

mod files;
mod find;
mod git;
mod index;
mod make;
mod processes;
mod repository;
mod search;
mod shells;
mod text;
mod transfer;
mod trust;
mod wrappers;

pub use repository::Repository;

use super::arguments::Arguments;
use super::call::Call;
use super::conditions::Ruling;
use super::entry::Handler;

impl Call<'_, '_> {
    pub fn special(&mut self, handler: Handler, arguments: &Arguments, ruling: &Ruling) {
        match handler {
            Handler::Awk => self.awk(arguments),
            Handler::Cat => self.cat(arguments),
            Handler::Copy | Handler::Move | Handler::Link => self.transfer(handler, arguments),
            Handler::Dd => self.dd(arguments),
            Handler::Env => self.env(arguments),
            Handler::Fd => self.fd(arguments),
            Handler::Find => self.find(arguments.words),
            Handler::Git => self.git(arguments, ruling),
            Handler::Grep => self.grep(arguments),
            Handler::Kill => self.kill(arguments),
            Handler::Make => self.make(arguments),
            Handler::Mktemp => self.mktemp(arguments),
            Handler::Parallel => self.parallel(arguments),
            Handler::Printenv => self.printenv(arguments),
            Handler::Pwd => self.pwd(),
            Handler::Remove => self.remove(arguments),
            Handler::Ripgrep => self.ripgrep(arguments),
            Handler::Sed => self.sed(arguments),
            Handler::Shell => self.shell(arguments),
            Handler::Source => self.source(arguments),
            Handler::Xargs => self.xargs(arguments),
        }
    }
}
