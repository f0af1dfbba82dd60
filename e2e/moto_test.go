package e2e

import (
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ipgate/ipgate/api/v1alpha1"
	"github.com/ipgate/ipgate/e2e/internal/harness"
	"github.com/ipgate/ipgate/e2e/internal/kubelet"
	"github.com/ipgate/ipgate/e2e/internal/proc"
	"github.com/ipgate/ipgate/internal/nodes"
)

// TestMainJourneyOnMoto runs against an EC2 emulator that this project did not
// write, and so does not share its misreadings of the API.
func TestMainJourneyOnMoto(t *testing.T) {
	c := own(t, harness.Options{NoController: true})
	m := startMoto(t, c)
	c.StartReplica("--aws-endpoint=" + m.url)

	address := m.allocate("partners")
	m.allocate("another-pool")
	m.applyPool("partners")

	first, second := m.join("partners"), m.join("partners")
	automatic := first.publicIP()
	pod := first.pod()
	first.await(v1alpha1.ReasonBootstrapping)
	if ip := first.publicIP(); ip != automatic {
		t.Fatalf("a node that is not Ready went from %s to %s", automatic, ip)
	}
	if c.Must(c.Client.Get(c.Context(), client.ObjectKeyFromObject(pod), pod)); pod.Spec.NodeName != "" {
		t.Fatal("a pod was scheduled before the node was bound")
	}

	c.Must(first.kubelet.SetReady(c.Context(), true))
	first.awaitBound(address)
	c.Await("the pod runs", func() error {
		if err := c.Client.Get(c.Context(), client.ObjectKeyFromObject(pod), pod); err != nil || pod.Status.Phase == corev1.PodRunning {
			return err
		}
		return fmt.Errorf("it is %s", pod.Status.Phase)
	})

	// The other pool's address is free, and must not be taken.
	c.Must(second.kubelet.SetReady(c.Context(), true))
	second.await(v1alpha1.ReasonPoolExhausted)

	c.Must(c.Client.Patch(c.Context(), first.get(), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`))))
	c.Must(first.kubelet.Finish(c.Context(), pod))
	second.awaitBound(address)
	if ip := first.publicIP(); ip == address || ip == "" || !c.Gate.Closed(first.get()) {
		t.Errorf("after the handover, the drained node has the address %q and the taints %v", ip, first.get().Spec.Taints)
	}
}

const motoRegion = "eu-west-1"

type moto struct {
	c   *harness.Cluster
	url string
}

func startMoto(t *testing.T, c *harness.Cluster) moto {
	path, err := exec.LookPath("moto_server")
	if err != nil {
		path = "../.tools/bin/moto_server"
	}
	port, err := proc.ReservePort()
	c.Must(err)
	t.Cleanup(port.Release)
	cmd := exec.Command(path, "--host", "127.0.0.1", "--port", port.Number)
	// Loading the catalogue of images is most of its time to start.
	cmd.Env = append(cmd.Environ(), "MOTO_EC2_LOAD_DEFAULT_AMIS=false")
	process, err := proc.Start(cmd, filepath.Join(t.TempDir(), "moto.log"))
	if err != nil {
		t.Fatalf("%v (`make tools` installs moto)", err)
	}
	t.Cleanup(process.Kill)

	m := moto{c, "http://" + port.Addr()}
	c.Await("moto answers", func() error {
		c.Must(process.Alive())
		return m.try(&struct{}{}, "DescribeAddresses")
	})
	return m
}

// try calls an action with pairs of parameters and values, and decodes the answer.
func (m moto) try(answer any, action string, pairs ...string) error {
	form := url.Values{"Action": {action}, "Version": {"2016-11-15"}}
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
	}
	req, err := http.NewRequestWithContext(m.c.Context(), http.MethodPost, m.url, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// moto checks no signature, but finds the service and the region in it.
	req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20260101/"+motoRegion+"/ec2/aws4_request, SignedHeaders=host, Signature=none")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s: %s", action, resp.Status, body)
	}
	return xml.Unmarshal(body, answer)
}

// allocate returns a new Elastic IP. moto's lie in 127.0.0.0/8, and are never dialled.
func (m moto) allocate(pool string) string {
	var answer struct {
		IP string `xml:"publicIp"`
	}
	m.c.Must(m.try(&answer, "AllocateAddress", "Domain", "vpc", "TagSpecification.1.ResourceType", "elastic-ip",
		"TagSpecification.1.Tag.1.Key", harness.AddressLabel, "TagSpecification.1.Tag.1.Value", pool))
	return answer.IP
}

func (m moto) applyPool(name string) {
	value := v1alpha1.LabelValue(name)
	pool := &v1alpha1.AddressPool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.AddressPoolSpec{
		Cloud:        v1alpha1.Cloud{AWS: &v1alpha1.AWS{Region: motoRegion}},
		NodeSelector: v1alpha1.NodeSelector{MatchLabels: map[string]v1alpha1.LabelValue{harness.NodeLabel: value}},
		Addresses:    v1alpha1.AddressSelector{MatchLabels: map[string]v1alpha1.LabelValue{harness.AddressLabel: value}},
		Bootstrap:    v1alpha1.Bootstrap{SettleSeconds: new(int32(0))},
	}}
	m.c.Must(m.c.Client.Create(m.c.Context(), pool))
	m.c.Await("the pool is Ready and gates new nodes", func() error {
		m.c.Must(m.c.Client.Get(m.c.Context(), client.ObjectKeyFromObject(pool), pool))
		if !meta.IsStatusConditionTrue(pool.Status.Conditions, v1alpha1.ConditionReady) {
			return fmt.Errorf("its status is %+v", pool.Status)
		}
		return m.c.ProbeGate(map[string]string{harness.NodeLabel: name})
	})
}

type motoNode struct {
	moto
	id, name string
	kubelet  *kubelet.Kubelet
}

// join launches an instance, and registers its Node as NotReady.
func (m moto) join(pool string) motoNode {
	var answer struct {
		ID   string `xml:"instancesSet>item>instanceId"`
		Name string `xml:"instancesSet>item>privateDnsName"`
	}
	const zone = motoRegion + "a"
	m.c.Must(m.try(&answer, "RunInstances", "ImageId", "ami-12345678", "MinCount", "1", "MaxCount", "1", "Placement.AvailabilityZone", zone))
	// A heartbeat's time is in whole seconds, and must be later than the launch.
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	k, err := m.c.Kubelets.New(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: answer.Name, Labels: map[string]string{harness.NodeLabel: pool, corev1.LabelHostname: answer.Name}},
		Spec:       corev1.NodeSpec{ProviderID: "aws:///" + zone + "/" + answer.ID},
	})
	m.c.Must(err)
	m.c.Must(k.Register(m.c.Context()))
	return motoNode{m, answer.ID, answer.Name, k}
}

func (n motoNode) publicIP() string {
	var answer struct {
		IP string `xml:"reservationSet>item>instancesSet>item>networkInterfaceSet>item>association>publicIp"`
	}
	n.c.Must(n.try(&answer, "DescribeInstances", "InstanceId.1", n.id))
	return answer.IP
}

// pod creates a pod that only this node can run.
func (n motoNode) pod() *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "app"}, Spec: corev1.PodSpec{
		NodeSelector:                 map[string]string{corev1.LabelHostname: n.name},
		Containers:                   []corev1.Container{{Name: "app", Image: "app"}},
		AutomountServiceAccountToken: new(false),
	}}
	n.c.Must(n.c.Client.Create(n.c.Context(), pod))
	return pod
}

func (n motoNode) get() *corev1.Node {
	node := &corev1.Node{}
	n.c.Must(n.c.Client.Get(n.c.Context(), client.ObjectKey{Name: n.name}, node))
	return node
}

// await waits for a reason, with the gate open if that is Bound and closed otherwise.
func (n motoNode) await(reason v1alpha1.Reason) {
	n.c.Await(fmt.Sprintf("node %s says %s", n.name, reason), func() error {
		node := n.get()
		if nodes.Reason(node) != reason || n.c.Gate.Closed(node) == (reason == v1alpha1.ReasonBound) {
			return fmt.Errorf("it has %+v and the taints %v", nodes.Condition(node, v1alpha1.ConditionAddressBound), node.Spec.Taints)
		}
		return nil
	})
}

func (n motoNode) awaitBound(want string) {
	n.await(v1alpha1.ReasonBound)
	if held, label := n.publicIP(), n.get().Labels[v1alpha1.LabelIPv4]; held != want || label != want {
		n.c.Must(fmt.Errorf("node %s is ungated with the address %q and the label %q, want %s", n.name, held, label, want))
	}
}
