//! A node's request as its gateway holds it. Its binding names the node, so it can neither join
//! another host's request nor lend its approval to one.

use super::Request;

const MARK: &str = "node:";

/// How the bindings of one node's requests start.
pub fn relayed_prefix(node: &str) -> String {
    format!("{MARK}{node}:")
}

impl Request {
    pub fn relayed_from(self, node: &str) -> Request {
        Request {
            host: node.to_owned(),
            binding: format!("{}{}:{}", relayed_prefix(node), self.id, self.binding),
            ..self
        }
    }

    /// For a relayed request, its node and the binding that it has there.
    pub fn origin(&self) -> Option<(&str, &str)> {
        let (node, rest) = self.binding.strip_prefix(MARK)?.split_once(':')?;
        Some((node, rest.split_once(':')?.1))
    }
}
