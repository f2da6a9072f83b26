apiVersion: v2
name: skillgate
description: A permission control plane for AI coding agents
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
