package kinds

// The annotations by which users keep autoscalers and the descheduler from moving pods. berth rebalance obeys them too.
const (
	SafeToEvict             = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	SafeToEvictLocalVolumes = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	ScaleDownDisabled       = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	DoNotDisrupt            = "karpenter.sh/do-not-disrupt"
	PreferNoEviction        = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
)

// CordonedFor is the annotation of a node that berth rebalance has cordoned. Its value is the goal.
const CordonedFor = "berth/cordoned-for"
