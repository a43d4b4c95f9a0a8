//! The settings that the executor's and the deployer's builders share.

/// For a builder with the fields `target`, `rules` and `fault_grace`.
macro_rules! shared_setters {
    () => {
        /// Uses the host's own client, instead of one from the kubeconfig or the pod's account.
        ///
        /// It is used as it is. Credentials that it does not renew by itself are never renewed.
        pub fn client(mut self, client: kube::Client) -> Self {
            self.target.client = Some(client);
            self
        }

        /// The namespace to work in. The default is the client's.
        pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
            self.target.namespace = Some(namespace.into());
            self
        }

        /// Fills in what a manifest leaves out, from a manifest whose own name is ignored.
        ///
        /// It may set requests and limits, `image-pull-policy`, `service-account` and
        /// `svc-account-secret`, which a manifest replaces; and `labels`, `env`, `volumes`,
        /// `image-pull-secrets` and `kubernetes`, which a manifest's are merged into. It may also
        /// set `user`, `working-dir`, `shm-size` and `init`, which a manifest changes only as its
        /// [`Restrictions`] allow.
        pub fn defaults(mut self, defaults: Manifest) -> Self {
            self.rules.defaults = Some(defaults);
            self
        }

        /// Sets an annotation on every workload and pod, in place of any default value.
        pub fn annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
            self.rules.annotations.insert(key.into(), value.into());
            self
        }

        /// Limits what manifests may name, and allows their `kubernetes` patches.
        pub fn restrictions(mut self, restrictions: Restrictions) -> Self {
            self.rules.restrictions = restrictions;
            self
        }

        /// How long a failed pull, or a missing secret or account, is given to mend. The default
        /// of 15 seconds lets the kubelet try a pull twice.
        pub fn fault_grace(mut self, grace: Duration) -> Self {
            self.fault_grace = grace;
            self
        }
    };
}
