# The kinds that neither create pods nor change or refuse any, by API group.
# Applying any other kind that berth does not read makes an answer incomplete.
#
# Left out on purpose: mutating webhooks, admission policies, autoscalers, whatever an operator
# turns into pods, and the Gateway of gateway.networking.k8s.io, for which many controllers start pods.
# A ValidatingWebhookConfiguration is judged by its rules, in inert.go.

# Kubernetes
"": [ConfigMap, Endpoints, Event, PodTemplate, Secret, ServiceAccount]
apiextensions.k8s.io: [CustomResourceDefinition]
apiregistration.k8s.io: [APIService]
apps: [ControllerRevision]
certificates.k8s.io: [CertificateSigningRequest, ClusterTrustBundle]
coordination.k8s.io: [Lease]
discovery.k8s.io: [EndpointSlice]
events.k8s.io: [Event]
extensions: [Ingress, NetworkPolicy]
flowcontrol.apiserver.k8s.io: [FlowSchema, PriorityLevelConfiguration]
networking.k8s.io: [IPAddress, Ingress, IngressClass, NetworkPolicy, ServiceCIDR]
rbac.authorization.k8s.io: [ClusterRole, ClusterRoleBinding, Role, RoleBinding]
snapshot.storage.k8s.io: [VolumeSnapshot, VolumeSnapshotClass, VolumeSnapshotContent]
storage.k8s.io: [VolumeAttributesClass]

# Monitoring
grafana.integreatly.org: [GrafanaAlertRuleGroup, GrafanaContactPoint, GrafanaDashboard, GrafanaDatasource, GrafanaFolder]
monitoring.coreos.com: [AlertmanagerConfig, PodMonitor, Probe, PrometheusRule, ScrapeConfig, ServiceMonitor]
monitoring.googleapis.com: [ClusterPodMonitoring, ClusterRules, PodMonitoring, Rules]
operator.victoriametrics.com: [VMNodeScrape, VMPodScrape, VMProbe, VMRule, VMServiceScrape, VMStaticScrape]

# Certificates and secrets
bitnami.com: [SealedSecret]
cert-manager.io: [Certificate, CertificateRequest, ClusterIssuer, Issuer]
external-secrets.io: [ClusterExternalSecret, ClusterSecretStore, ExternalSecret, PushSecret, SecretStore]
secrets-store.csi.x-k8s.io: [SecretProviderClass]
secrets.hashicorp.com: [VaultAuth, VaultConnection]
trust.cert-manager.io: [Bundle]

# Traffic
cilium.io: [CiliumClusterwideNetworkPolicy, CiliumNetworkPolicy]
cloud.google.com: [BackendConfig]
configuration.konghq.com: [KongClusterPlugin, KongConsumer, KongIngress, KongPlugin]
crd.projectcalico.org: [GlobalNetworkPolicy, GlobalNetworkSet, NetworkPolicy, NetworkSet]
elbv2.k8s.aws: [IngressClassParams, TargetGroupBinding]
externaldns.k8s.io: [DNSEndpoint]
gateway.envoyproxy.io: [BackendTrafficPolicy, ClientTrafficPolicy, SecurityPolicy]
gateway.networking.k8s.io: [BackendTLSPolicy, GRPCRoute, GatewayClass, HTTPRoute, ReferenceGrant, TCPRoute, TLSRoute, UDPRoute]
k8s.nginx.org: [Policy, TransportServer, VirtualServer, VirtualServerRoute]
linkerd.io: [ServiceProfile]
metallb.io: [BGPAdvertisement, BGPPeer, IPAddressPool, L2Advertisement]
networking.gke.io: [FrontendConfig, GCPBackendPolicy, HealthCheckPolicy, ManagedCertificate]
networking.istio.io: [DestinationRule, EnvoyFilter, Gateway, ServiceEntry, Sidecar, VirtualService]
policy.linkerd.io: [AuthorizationPolicy, HTTPRoute, MeshTLSAuthentication, NetworkAuthentication, Server, ServerAuthorization]
policy.networking.k8s.io: [AdminNetworkPolicy, BaselineAdminNetworkPolicy]
projectcalico.org: [GlobalNetworkPolicy, GlobalNetworkSet, NetworkPolicy, NetworkSet]
projectcontour.io: [HTTPProxy, TLSCertificateDelegation]
route.openshift.io: [Route]
security.istio.io: [AuthorizationPolicy, PeerAuthentication, RequestAuthentication]
telemetry.istio.io: [Telemetry]
traefik.containo.us: &traefik
  [IngressRoute, IngressRouteTCP, IngressRouteUDP, Middleware, MiddlewareTCP, ServersTransport, TLSOption, TLSStore, TraefikService]
traefik.io: *traefik

# Settings of operators
argoproj.io: [AnalysisTemplate, AppProject, ClusterAnalysisTemplate, ClusterWorkflowTemplate, WorkflowTemplate]
kafka.strimzi.io: [KafkaTopic, KafkaUser]
keda.sh: [ClusterTriggerAuthentication, TriggerAuthentication]
postgresql.cnpg.io: [Database, Publication, Subscription]
