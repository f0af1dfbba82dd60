package kube

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// The Makefile reads its default from this line.
const defaultVersion = "1.34.3"

// Root finds the top of the repository, from the working directory upwards.
var Root = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no go.mod above the working directory: run this inside a clone of ipgate")
})

// Tool finds a Kubernetes binary in $K8S_BIN, or where the Makefile puts it. A
// relative path starts at the top of the repository.
func Tool(name string) (string, error) {
	dir := os.Getenv("K8S_BIN")
	if dir == "" {
		dir = ".tools/kubernetes-" + defaultVersion + "/bin"
	}
	if !filepath.IsAbs(dir) {
		root, err := Root()
		if err != nil {
			return "", err
		}
		dir = filepath.Join(root, dir)
	}
	path, err := exec.LookPath(filepath.Join(dir, name))
	if err != nil {
		return "", fmt.Errorf("%s is not in %s: run `make tools`, or set K8S_BIN to a folder of Kubernetes binaries", name, dir)
	}
	return path, nil
}
