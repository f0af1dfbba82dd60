package main

import (
	"crypto/sha256"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const nodeImages, nodeLabels = 50, 25

// realSize fills a Node out to the size of one that has run on GKE for a while.
func realSize(node *corev1.Node) {
	newNode(node)
	for i := range nodeImages {
		repository := fmt.Sprintf("europe-west1-docker.example.com/production/services/service-%02d", i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names:     []string{fmt.Sprintf("%s@sha256:%x", repository, sha256.Sum256([]byte(repository))), repository + ":v1.24.3"},
			SizeBytes: 150_000_000,
		})
	}
}

// newNode gives a Node all of that but the images, which it has yet to pull.
func newNode(node *corev1.Node) {
	node.Labels[corev1.LabelHostname] = node.Name
	for i := 0; len(node.Labels) < nodeLabels; i++ {
		node.Labels[fmt.Sprintf("cloud.example.com/node-property-%02d", i)] = fmt.Sprintf("value-of-property-%02d", i)
	}
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(node.Name)))
	node.Annotations = map[string]string{
		"container.googleapis.com/instance_id":                   id[:19],
		"csi.volume.kubernetes.io/nodeid":                        `{"pd.csi.storage.gke.io":"projects/production/zones/europe-west1-b/instances/` + node.Name + `"}`,
		"node.alpha.kubernetes.io/ttl":                           "0",
		"volumes.kubernetes.io/controller-managed-attach-detach": "true",
	}

	status := &node.Status
	status.Capacity = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("8"), corev1.ResourceMemory: resource.MustParse("32880492Ki"),
		corev1.ResourceEphemeralStorage: resource.MustParse("98831908Ki"), corev1.ResourcePods: resource.MustParse("110"),
	}
	status.Allocatable = maps.Clone(status.Capacity)
	if status.Addresses == nil {
		status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.132.15.201"}, {Type: corev1.NodeExternalIP, Address: "198.51.100.201"}}
	}
	status.Addresses = append(status.Addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: node.Name})
	status.NodeInfo = corev1.NodeSystemInfo{
		MachineID: id[:32], SystemUUID: id[16:52], BootID: id[28:], KernelVersion: "6.6.72+", OSImage: "Container-Optimized OS from Google",
		ContainerRuntimeVersion: "containerd://2.0.4", KubeletVersion: "v1.34.3", OperatingSystem: "linux", Architecture: "amd64",
	}
	for _, kind := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable} {
		status.Conditions = append(status.Conditions, healthy(kind, corev1.ConditionFalse))
	}
}

func healthy(kind corev1.NodeConditionType, status corev1.ConditionStatus) corev1.NodeCondition {
	return corev1.NodeCondition{
		Type: kind, Status: status, Reason: "KubeletIsHealthy", Message: "kubelet has nothing to report about " + string(kind),
		LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
	}
}
