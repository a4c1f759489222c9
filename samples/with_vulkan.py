"""Plain `vulkan`: a submission shows at once, even while a semaphore holds it back."""

import time

import vulkan as vk

import vktrace

SIZE_BYTES = 1 << 20

vktrace.enable()
application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 2, 0))
instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
device_info = vk.VkDeviceCreateInfo(
    pNext=vk.VkPhysicalDeviceTimelineSemaphoreFeatures(timelineSemaphore=True),
    pQueueCreateInfos=[vk.VkDeviceQueueCreateInfo(queueFamilyIndex=0, pQueuePriorities=[1.0])],
)
device = vk.vkCreateDevice(vk.vkEnumeratePhysicalDevices(instance)[0], device_info, None)
queue = vk.vkGetDeviceQueue(device, 0, 0)

buffer_info = vk.VkBufferCreateInfo(size=SIZE_BYTES, usage=vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT)
buffer = vk.vkCreateBuffer(device, buffer_info, None)
needs = vk.vkGetBufferMemoryRequirements(device, buffer)
memory_type = next(index for index in range(32) if needs.memoryTypeBits >> index & 1)
memory_info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=memory_type)
memory = vk.vkAllocateMemory(device, memory_info, None)
vk.vkBindBufferMemory(device, buffer, memory, 0)

pool = vk.vkCreateCommandPool(device, vk.VkCommandPoolCreateInfo(queueFamilyIndex=0), None)
commands_info = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
commands = vk.vkAllocateCommandBuffers(device, commands_info)[0]
vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
vk.vkCmdFillBuffer(commands, buffer, 0, SIZE_BYTES, 7)
vk.vkEndCommandBuffer(commands)

timeline_type = vk.VkSemaphoreTypeCreateInfo(semaphoreType=vk.VK_SEMAPHORE_TYPE_TIMELINE)
gate = vk.vkCreateSemaphore(device, vk.VkSemaphoreCreateInfo(pNext=timeline_type), None)
submit_info = vk.VkSubmitInfo(
    pNext=vk.VkTimelineSemaphoreSubmitInfo(pWaitSemaphoreValues=[1]),
    pWaitSemaphores=[gate],
    pWaitDstStageMask=[vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT],
    pCommandBuffers=[commands],
)

with vktrace.Tracer("vulkan.pftrace") as tracer:
    before_ns = time.monotonic_ns()
    vk.vkQueueSubmit(queue, 1, submit_info, vk.VK_NULL_HANDLE)
    (blocked,) = tracer.submissions()

    time.sleep(0.05)
    vktrace.mark("gate opens")
    opened_ns = time.monotonic_ns()
    vk.vkSignalSemaphore(device, vk.VkSemaphoreSignalInfo(semaphore=gate, value=1))
    vk.vkQueueWaitIdle(queue)
    (finished,) = tracer.submissions()

print("While it was blocked:", blocked)
print("Afterwards:", finished)
assert before_ns <= blocked.submit_ns <= opened_ns and blocked.start_ns is None

vk.vkDestroySemaphore(device, gate, None)
vk.vkDestroyCommandPool(device, pool, None)
vk.vkDestroyBuffer(device, buffer, None)
vk.vkFreeMemory(device, memory, None)
vk.vkDestroyDevice(device, None)
vk.vkDestroyInstance(instance, None)
